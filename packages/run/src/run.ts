import { randomUUID } from "node:crypto";
import { setImmediate, setTimeout } from "node:timers/promises";
import type { Exchange, Launcher } from "@postern/client";
import { findEndpoint, type Host, type Observer, openHost } from "@postern/host";
import { EXIT_POSTERN, home, type RunInput } from "@postern/protocol";
import { realPath, type Settings } from "@postern/settings";
import { commandOf } from "./agents/agent-request.ts";
import { ControlServer } from "./control/control-server.ts";
import { RunFolder } from "./run-folder.ts";
import type { RunOptions } from "./run-options.ts";
import type { RunPart } from "./run-part.ts";
import { planParts, windDown } from "./run-parts.ts";
import { runSettings } from "./run-settings.ts";
import { sweepAbandoned, sweepIfKilled } from "./sweep.ts";

/** Where a run's request has been sent. */
export interface Stage {
  launcher: Launcher;
  folder: RunFolder;
}

/** What the program around a run lends it. */
export interface RunSurroundings {
  notice(message: string): void;
  /** Ends the run while it is starting. Once the request is out, signals are the command's. */
  signal: AbortSignal;
  /** Follows the request to its exit code. */
  follow(exchange: Exchange, request: RunInput, stage: Stage): Promise<number>;
  /** Are told of every request in the run's mailbox. */
  observers?: Observer[];
}

interface Run extends RunSurroundings {
  request: RunInput;
  label: string;
  folder: RunFolder;
  parts: RunPart[];
  stopParts(): Promise<void>;
}

/** The engine starts the sandbox and the parts while this process loads the watcher. */
async function serve(host: Host, { request, label, folder, parts, stopParts, signal, follow, observers = [] }: Run) {
  const sandboxes = await host.start(label);
  // Only now, since a starting host removes all that carries the label.
  const started = Promise.all(parts.map(async (part) => part.start?.(host, label)));
  started.catch(() => {});
  // Any other request is the watcher's to refuse.
  if (host.profiles.has(request.profile ?? "") && home.optional().safeParse(request.home).success) {
    sandboxes.startAhead(host.kindOf(request));
  }
  // Loading blocks this thread, so the calls that create the containers go out first.
  await setImmediate();
  return (await import("./own-watcher.ts")).withOwnWatcher(host, { observers }, async (launcher) => {
    await started;
    signal.throwIfAborted();
    // The launcher cannot outlive this watcher, and a lease would only expire under Ctrl-Z.
    const exchange = await launcher.submit({ ...request, leaseMs: undefined });
    folder.update({ request: exchange.n });
    const ended = follow(exchange, request, { launcher, folder }).finally(() => void stopParts());
    const joined = Promise.all(parts.map(async (part) => part.join?.(launcher, { sandbox: exchange.n })));
    try {
      return await Promise.race([ended, joined.then(() => ended)]);
    } catch (error) {
      exchange.control({ action: "abort" });
      await ended.catch(() => {});
      throw error;
    }
  });
}

/** `postern run`: a host, the parts that the flags ask for, one request, and nothing left running afterwards. */
export async function run(request: RunInput, options: RunOptions, lent: RunSurroundings): Promise<number> {
  const { notice, signal } = lent;
  const settings = runSettings(options);
  if (options.agent !== undefined) (await import("./agents/requirements.ts")).checkIsolated(settings.runner);
  const control = new ControlServer();
  const parts = await planParts({ request, options, settings, control, notice, signal });
  const local = settings.runner === "local";
  if (local) {
    notice("the local runner gives no isolation: the command runs as a plain process, with this machine's network");
  }

  const engine = local ? undefined : findEndpoint(process.env).url;
  const label = randomUUID();
  const { state, root } = settings;
  const shown = { name: options.name, workspace: realPath(settings.workspace), argv: commandOf(request) };
  const folder = RunFolder.create({ state, engine, label, root, ...shown });
  // The timer fires while the engine answers its first calls, and so before any container is made.
  const sweeper = setTimeout().then(() => sweepIfKilled(folder, settings));
  const swept = sweepAbandoned(engine, settings, notice);
  let stopping: Promise<void> | undefined;
  const stopParts = () => (stopping ??= windDown(parts, (part) => part.stop?.(), notice));
  let host: Host | undefined;
  let exit = EXIT_POSTERN;
  try {
    control.listenIn(folder.path);
    const hostSettings: Settings = { ...settings, mailbox: folder.mailbox, egress: undefined };
    for (const part of parts) Object.assign(hostSettings, await part.prepare?.(folder));
    host = openHost(hostSettings, { notice, signal });
    exit = await serve(host, { ...lent, request, label, folder, parts, stopParts });
    return exit;
  } finally {
    control.close();
    await Promise.all([host?.close(), stopParts()]);
    await windDown(parts, (part) => part.summary?.(), notice);
    await folder.close(exit);
    await Promise.all([swept, sweeper.then((callOff) => callOff())]);
  }
}
