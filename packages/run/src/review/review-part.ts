import { utimes } from "node:fs/promises";
import type { Launcher } from "@postern/client";
import type { Host } from "@postern/host";
import { codeOf, debugFailure, messageOf, PosternError } from "@postern/protocol";
import { isLeftOutByRule, omissionsOf } from "@postern/work-tree";
import type { RunContext, RunPart } from "../runs/run-part.ts";
import { beginRun, endRun } from "./recording.ts";
import { type RecordedRun, Store } from "./store.ts";
import { expireSnapshots } from "./stores.ts";
import { subjectOf } from "./subject.ts";
import { shown, some } from "./wording.ts";

const RENEW_MS = 5000;

/** Takes a snapshot before a run's command starts and another after it, and says what differs. */
export class ReviewPart implements RunPart {
  readonly #context: RunContext;
  readonly #stopper = new AbortController();
  #begun: Promise<RecordedRun | undefined> | undefined;
  #joined = false;
  #renewal: NodeJS.Timeout | undefined;

  constructor(context: RunContext) {
    this.#context = context;
  }

  start(host: Host): Promise<unknown> {
    this.#begun = this.#begin(host);
    return this.#begun;
  }

  async join(launcher: Launcher): Promise<void> {
    this.#joined = true;
    const run = await this.#begun;
    if (run) Store.of(run.workspace).save(Object.assign(run, { session: launcher.host.session }));
  }

  stop(): void {
    this.#stopper.abort();
  }

  async summary(): Promise<string[]> {
    const begun = await this.#begun?.catch(debugFailure("beginning a run's record"));
    clearInterval(this.#renewal);
    if (!begun) return [];
    if (!this.#joined) {
      Store.of(begun.workspace).forget(begun);
      return [];
    }
    const { id, summary = [] } = await endRun(begun, { notice: this.#context.notice }).catch((error) => {
      const wayOut = "mend that, and postern diff or postern undo records it";
      throw new PosternError("interrupted", `the end of the run was not recorded (${messageOf(error)}): ${wayOut}`);
    });
    await expireSnapshots();
    if (summary.length === 0) return this.#context.plan.snapshot ? ["the run changed no files"] : [];
    return [...summary, `postern diff shows the changes, and postern undo takes them back (run ${id})`];
  }

  async #begin(host: Host): Promise<RecordedRun | undefined> {
    const { request, plan, notice } = this.#context;
    const signal = AbortSignal.any([this.#stopper.signal, this.#context.signal]);
    const subject = await subjectOf(host, request);
    try {
      const command = plan.agent ?? request.argv[0] ?? "";
      const { run, snapshot } = await beginRun({ name: plan.name, command, ...subject }, { signal, notice });
      const record = Store.of(run.workspace).fileOf(run, "json");
      const renew = () => utimes(record, new Date(), new Date()).catch(debugFailure("renewing a run's record"));
      this.#renewal = setInterval(renew, RENEW_MS).unref();
      const missing = omissionsOf(snapshot).filter(([, reason]) => !isLeftOutByRule(reason));
      const names = missing.map(([path, reason]) => `${shown(path)} (${reason})`);
      if (names.length > 0) notice(`the snapshot leaves out ${some(names)}, so changes there cannot be undone`);
      if (run.gitDir && !run.position) notice("git cannot read the repository, so undo will leave its branches alone");
      return run;
    } catch (error) {
      signal.throwIfAborted();
      const fault = `no snapshot could be taken (${messageOf(error)})`;
      const wayOut = codeOf(error) === "ENOSPC" ? "free some space, as with postern prune" : "mend that";
      if (plan.snapshot) throw new PosternError("invalid_config", `${fault}: ${wayOut}, or run without --snapshot`);
      notice(`${fault}, so this run cannot be undone`);
      return undefined;
    }
  }
}
