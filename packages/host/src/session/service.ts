import type { Folder } from "@postern/mailbox/folder";
import { PosternError } from "@postern/protocol/errors";
import { DONE_FILE } from "@postern/protocol/names";
import type { Dispatcher } from "../requests/dispatcher.ts";
import type { Registrar } from "../requests/registrar.ts";
import { sessionCode } from "./done-file.ts";
import { Lookout, type LookoutParts } from "./lookout.ts";
import type { Presence } from "./presence.ts";

export interface ServiceParts extends Omit<LookoutParts, "holds" | "onDone"> {
  folder: Folder;
  dispatcher: Dispatcher;
  registrar: Registrar;
  presence: Presence;
  keep: boolean;
}

/** Serves a mailbox from `ready` to `stopped`. */
export class Service {
  /** The code in `done`, or undefined after `stop`. Rejects when the mailbox is lost. */
  readonly finished: Promise<number | undefined>;
  readonly #parts: ServiceParts;
  readonly #lookout: Lookout;
  #ending: Promise<number> | undefined;
  #stopping = false;
  #wake = () => {};

  constructor(parts: ServiceParts) {
    this.#parts = parts;
    this.#lookout = new Lookout({ ...parts, holds: () => parts.presence.holds(), onDone: () => this.#endSession() });
    parts.presence.lost.addEventListener("abort", () => {
      parts.registrar.evicted = true;
      this.#wake();
    });
    if (parts.folder.stat(DONE_FILE)) this.#endSession();
    this.#lookout.sweepAll();
    if (!this.#ending) parts.presence.announce("ready");
    this.finished = this.#serve().finally(() => this.#lookout.close());
  }

  /** Leaves the session to the next watcher, unless it has a `done`. */
  stop(): void {
    if (!this.#stopping && !this.#parts.presence.lost.aborted && this.#parts.folder.stat(DONE_FILE)) this.#endSession();
    this.#stopping = true;
    this.#wake();
  }

  #endSession(): void {
    if (this.#ending || this.#stopping) return;
    const { folder, dispatcher, presence, notice } = this.#parts;
    const reason = new PosternError("session_ended", "the session ended: a launcher wrote done");
    presence.announce("ending");
    this.#ending = Promise.all([sessionCode(folder, notice), dispatcher.close(reason, false)]).then(([code]) => code);
    this.#wake();
  }

  async #serve(): Promise<number | undefined> {
    const { folder, dispatcher, presence, keep } = this.#parts;
    for (;;) {
      if (!this.#ending && !this.#stopping && !presence.lost.aborted) {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
      if (!this.#ending) return this.#leave();
      const code = await this.#ending;
      if (keep && !this.#stopping && !presence.lost.aborted) {
        this.#lookout.sweepAll();
        folder.remove(DONE_FILE);
        dispatcher.reopen();
        this.#ending = undefined;
        presence.announce("ready");
        continue;
      }
      // A launcher that still saw another state had published its request by then, so this sweep finds it.
      presence.announce("stopped");
      this.#lookout.sweepAll();
      return code;
    }
  }

  async #leave(): Promise<undefined> {
    const { dispatcher, presence } = this.#parts;
    await dispatcher.close(
      new PosternError("interrupted", "the watcher was stopped: start it, and run this again"),
      true,
    );
    presence.announce("stopped");
    presence.lost.throwIfAborted();
    return undefined;
  }
}
