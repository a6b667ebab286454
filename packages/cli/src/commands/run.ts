import { constants } from "node:os";
import { isatty } from "node:tty";
import { Launcher } from "@postern/client/launcher";
import { findEndpoint } from "@postern/host/runners/docker/endpoint";
import { loadRunner } from "@postern/host/runners/load-runner";
import type { Settings } from "@postern/host/settings/schema";
import { runWatcher } from "@postern/host/watcher";
import { type LaunchFlags, launchRequest, type RunInput } from "../launch-request.ts";
import { ownsTerminal } from "../run/owns-terminal.ts";
import type { RunProxy } from "../run/proxy.ts";
import type { ProxyFlags } from "../run/proxy-plan.ts";
import { RunFolder } from "../run/run-folder.ts";
import { type PolicyFlags, runSettings } from "../run/run-settings.ts";
import { clearAway, sweepAbandoned } from "../run/sweep.ts";
import { say } from "../say.ts";
import { runInForeground } from "./launch.ts";

export type RunFlags = LaunchFlags & PolicyFlags & ProxyFlags & { egressLog?: string };

const STOPPING = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

const atTerminal = ({ plain, stdin }: RunFlags): boolean =>
  !plain && stdin && [0, 1, 2].every(isatty) && ownsTerminal();

async function proxyFor(flags: RunFlags, settings: Settings): Promise<RunProxy | undefined> {
  const { env } = process;
  if (!(flags.allow || flags.route || flags.agent || settings.proxy || env.POSTERN_ALLOW || env.POSTERN_ROUTE)) return;
  const plan = await (await import("../run/proxy-plan.ts")).planProxy(flags, settings, env);
  return plan && new (await import("../run/proxy.ts")).RunProxy(plan, flags.egressLog);
}

/** Resolves with the exit code for the first stopping signal. From now on, none ends the process by itself. */
const signalled = (): Promise<number> =>
  new Promise((resolve) => {
    for (const signal of STOPPING) process.on(signal, () => resolve(128 + constants.signals[signal]));
  });

async function watchAndLaunch(settings: Settings, request: RunInput, proxy: RunProxy | undefined): Promise<number> {
  const interrupted = signalled();
  const start = async () => {
    const createRunner = proxy?.beside(await loadRunner(settings.runner));
    const watcher = await runWatcher(settings, { notice: say, createRunner });
    return { watcher, launcher: await Launcher.open(watcher.places.mailbox) };
  };
  // A pull or a build is not waited for. Once the request is out, signals are the command's.
  const started = await Promise.race([start(), interrupted]);
  if (typeof started === "number") return started;
  const { watcher, launcher } = started;
  watcher.finished.catch(() => {});
  try {
    return await runInForeground(launcher, request);
  } finally {
    launcher.close();
    watcher.stop();
    await watcher.finished;
  }
}

/** `postern run`: a watcher, a proxy if anything is allowed, one request, and nothing left afterwards. */
export async function run(argv: string[], flags: RunFlags): Promise<number> {
  const settings = runSettings(flags);
  const asked = await launchRequest(argv, { ...flags, tty: flags.tty ?? atTerminal(flags) });
  // The launcher cannot outlive this watcher, and a lease would only expire under Ctrl-Z.
  const request = { ...asked, leaseMs: undefined };
  if (flags.agent !== undefined) (await import("../agents/requirements.ts")).checkIsolated(settings.runner);
  const proxy = await proxyFor(flags, settings);
  const local = settings.runner === "local";
  if (local)
    say("the local runner gives no isolation: the command runs as a plain process, with this machine's network");

  const engine = local ? undefined : findEndpoint(process.env).url;
  const folder = RunFolder.create({ state: settings.state, engine });
  const swept = sweepAbandoned(engine);
  try {
    return await watchAndLaunch(
      { ...settings, mailbox: folder.mailbox, egress: proxy && folder.egress },
      request,
      proxy,
    );
  } finally {
    for (const line of proxy?.summary() ?? []) say(line);
    // A watcher that was left half started still holds its ledger. If the engine is away, the next run tries again.
    if (folder.ledger?.holder.process) await clearAway(folder).catch(() => {});
    else folder.remove();
    await swept;
  }
}
