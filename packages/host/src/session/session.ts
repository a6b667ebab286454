import { setTimeout as sleep } from "node:timers/promises";
import {
  DONE_FILE,
  debugFailure,
  decodeText,
  EXIT_POSTERN,
  messageOf,
  PosternError,
  parseExitCode,
} from "@postern/protocol";
import { type Folder, isShareFault } from "@postern/system";
import { drained } from "../requests/handover.ts";
import { RequestScanner, type RequestScannerParts } from "../requests/request-scanner.ts";
import type { Heartbeat } from "./heartbeat.ts";

export interface SessionParts extends Omit<RequestScannerParts, "holds" | "onDone"> {
  heartbeat: Heartbeat;
}

const sessionEnded = () => new PosternError("session_ended", "the session ended: a launcher wrote done");

const PATIENCE_MS = 5000;
const RETRY_MS = 25;

function readCode(folder: Folder): number | undefined {
  try {
    folder.refresh(DONE_FILE);
    const found = folder.read(DONE_FILE, 256);
    return found && found.size <= 256 ? parseExitCode(decodeText(found.bytes)) : undefined;
  } catch (error) {
    return debugFailure("reading done")(error);
  }
}

/** The code in `done`. The file may be written in place, so one that holds none is reread for a while. */
async function sessionCode(folder: Folder, notice: (message: string) => void): Promise<number> {
  const giveUpAt = performance.now() + PATIENCE_MS;
  do {
    const code = readCode(folder);
    if (code !== undefined) return code;
    await sleep(RETRY_MS);
  } while (performance.now() < giveUpAt);
  notice(
    `${DONE_FILE} holds no exit code, which counts as ${EXIT_POSTERN}: write a number from 0 to 255 to a plain file`,
  );
  return EXIT_POSTERN;
}

/** Serves a mailbox from `ready` to `stopped`. */
export class Session {
  /** The code in `done`, or undefined after `stop`. Rejects when the mailbox is lost. */
  readonly finished: Promise<number | undefined>;
  readonly #parts: SessionParts;
  readonly #scanner: RequestScanner;
  #ending: Promise<number> | undefined;
  #stopping = false;
  #over = false;
  #wake = () => {};

  constructor(parts: SessionParts) {
    this.#parts = parts;
    this.#scanner = new RequestScanner({
      ...parts,
      holds: () => parts.heartbeat.holds(),
      onDone: () => this.#endSession(),
    });
    parts.heartbeat.lost.addEventListener("abort", () => {
      parts.claims.evicted = true;
      this.#wake();
    });
    if (parts.folder.stat(DONE_FILE)) this.#endSession();
    this.#scanner.scanAll();
    if (!this.#ending) parts.heartbeat.announce("ready");
    this.finished = this.#serve().finally(() => {
      this.#over = true;
      this.#scanner.close();
    });
  }

  /** Starts no more sandboxes, and stops once only durable work runs, or when `signal` is aborted. */
  async drain(signal: AbortSignal): Promise<void> {
    const { pipeline } = this.#parts;
    pipeline.queue.draining = true;
    await drained(pipeline.jobs, signal);
    if (!this.#over) this.stop();
  }

  /** Leaves the session to the next watcher, unless it has a `done`. */
  stop(): void {
    if (!this.#stopping && !this.#parts.heartbeat.lost.aborted && this.#parts.folder.stat(DONE_FILE))
      this.#endSession();
    this.#stopping = true;
    this.#wake();
  }

  #endSession(): void {
    if (this.#ending || this.#stopping) return;
    const { folder, pipeline, claims, heartbeat, settings, notice } = this.#parts;
    const reason = sessionEnded();
    heartbeat.announce("ending");
    this.#ending = Promise.all([sessionCode(folder, notice), pipeline.close(reason, false)]).then(([code]) => code);
    if (settings.keep) {
      // What arrives from now on belongs to the next session.
      void pipeline.close(reason, true);
      void this.#clearing(() => this.#scanner.history.dropRead(claims.last));
    }
    this.#wake();
  }

  async #serve(): Promise<number | undefined> {
    const { pipeline, heartbeat, settings } = this.#parts;
    for (;;) {
      if (!this.#ending && !this.#stopping && !heartbeat.lost.aborted) {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
      if (!this.#ending) return this.#leave();
      const code = await this.#ending;
      if (settings.keep && !this.#stopping && !heartbeat.lost.aborted) {
        await this.#carryOn();
        continue;
      }
      // A launcher that still saw another state had published its request by then, so this scan finds it.
      heartbeat.announce("stopped");
      void pipeline.close(sessionEnded(), false);
      this.#scanner.scanAll();
      return code;
    }
  }

  /** A service takes the ended session's answers away, and `done` last. */
  async #carryOn(): Promise<void> {
    const { folder, pipeline, heartbeat } = this.#parts;
    const cleared = await this.#clearing(() => this.#despiteFaults(() => this.#scanner.history.dropRest()));
    // While `done` is there, the next watcher clears what this one could not.
    if (cleared || !this.#stopping) await this.#despiteFaults(() => heartbeat.lost.aborted || folder.remove(DONE_FILE));
    this.#ending = undefined;
    if (this.#stopping || heartbeat.lost.aborted) return;
    pipeline.reopen();
    heartbeat.announce("ready");
    this.#scanner.scanAll();
  }

  /** A share that fails for a while must not end a service, or leave an old answer to its next session. */
  async #despiteFaults(work: () => unknown): Promise<unknown> {
    const { heartbeat, notice } = this.#parts;
    for (let told = false; ; told = true) {
      try {
        return await work();
      } catch (error) {
        if (!isShareFault(error) || this.#stopping || heartbeat.lost.aborted) throw error;
        if (!told) notice(`waiting for the mailbox, to remove the ended session's files: ${messageOf(error)}`);
        await sleep(RETRY_MS);
      }
    }
  }

  async #clearing(work: () => unknown): Promise<boolean> {
    try {
      await work();
      return true;
    } catch (error) {
      this.#parts.notice(`the ended session's files cannot all be removed: ${messageOf(error)}`);
      return false;
    }
  }

  async #leave(): Promise<undefined> {
    const { pipeline, claimsFile, heartbeat, notice } = this.#parts;
    await pipeline.close(
      new PosternError("interrupted", "the watcher was stopped: start it, and run this again"),
      true,
    );
    heartbeat.announce("stopped");
    heartbeat.lost.throwIfAborted();
    const left = [...claimsFile.open.values()].filter(({ result }) => !result).length;
    if (left > 0) notice(`durable requests left running for the next watcher: ${left}`);
    return undefined;
  }
}
