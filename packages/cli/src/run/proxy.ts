import { closeSync, constants, openSync, writeSync } from "node:fs";
import { parseDecision } from "@postern/egress/decision";
import { RefusalCollector } from "@postern/egress/refusals";
import type { Settings as ProxySettings } from "@postern/egress/settings";
import type { CreateRunner, RunnerContext } from "@postern/host/runners/runner";
import { codeOf, PosternError } from "@postern/protocol/errors";
import { quote } from "@postern/protocol/printable";
import { say } from "../say.ts";

/** Starts a proxy in the run's egress folder. Resolves once it listens, with the way to stop it. */
export type StartProxy = (
  context: RunnerContext,
  settings: ProxySettings,
  onLine: (line: string) => void,
) => Promise<() => Promise<void>>;

function openLog(path: string): number {
  const { O_WRONLY, O_APPEND, O_CREAT, O_NOFOLLOW } = constants;
  try {
    // A log in the work tree may have been swapped for a link by the last run. /dev/stderr is a link by right.
    return openSync(path, O_WRONLY | O_APPEND | O_CREAT | (path.startsWith("/dev/") ? 0 : O_NOFOLLOW));
  } catch (error) {
    const message = `the log ${quote(path)} cannot be opened (${codeOf(error)}): name a file that this user can write, and no link`;
    throw new PosternError("invalid_config", message);
  }
}

/** The proxy of one run, from its start to the summary of what it refused. */
export class RunProxy {
  readonly #settings: ProxySettings;
  readonly #refusals = new RefusalCollector();
  #log: number | undefined;
  #started: ReturnType<StartProxy> | undefined;
  #stopped: Promise<void> | undefined;

  constructor(settings: ProxySettings, logFile?: string) {
    this.#settings = settings;
    this.#log = logFile === undefined ? undefined : openLog(logFile);
  }

  /** A runner whose sandbox starts side by side with the proxy, and is handed out once both are there. */
  beside(createRunner: CreateRunner): CreateRunner {
    return async (context) => {
      // Only now, since a starting runner removes all that carries the label.
      const runner = await createRunner(context);
      const started = this.#start(context);
      this.#started = started;
      started.catch(() => {});
      return {
        start: async (spec) => {
          const guest = await runner.start(spec);
          await started.catch((error) => guest.kill().then(() => Promise.reject(error)));
          // The run has only this sandbox, so the two containers go side by side as well.
          return { ...guest, kill: async (gently) => void (await Promise.all([guest.kill(gently), this.stop()])) };
        },
        close: async () => void (await Promise.all([runner.close(), this.stop()])),
      };
    };
  }

  /** Safe to call again. */
  stop(): Promise<void> {
    this.#stopped ??= this.#started?.then(
      (stop) => stop(),
      () => {},
    );
    return this.#stopped ?? Promise.resolve();
  }

  summary(): string[] {
    return this.#refusals.summary();
  }

  async #start(context: RunnerContext): ReturnType<StartProxy> {
    const local = context.settings.runner === "local";
    const { startProxy } = await (local ? import("./local-proxy.ts") : import("./egress-container.ts"));
    return startProxy(context, this.#settings, (line) => this.#take(line));
  }

  #take(line: string): void {
    const decision = parseDecision(line);
    if (decision) this.#refusals.add(decision);
    if (this.#log === undefined) return;
    try {
      writeSync(this.#log, `${line}\n`);
    } catch (error) {
      say(`the proxy's log has stopped (${codeOf(error)})`);
      closeSync(this.#log);
      this.#log = undefined;
    }
  }
}
