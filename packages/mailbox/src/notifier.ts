import { type FSWatcher, watch } from "node:fs";
import { messageOf } from "@postern/protocol/errors";
import type { Folder } from "./folder.ts";

const WITH_EVENTS_MS = 100;
const QUIET_MS = 40;
const BUSY_MS = 4;
const BUSY_FOR_MS = 500;

export interface NotifierOptions {
  /** Do not ask for events at all. */
  poll?: boolean | undefined;
  /** An event named this file. Returns whether the other side must have caused it. */
  changed(name: string): boolean;
  /** Time to look. `blind` means that events cannot be relied on. Returns whether anything new was found. */
  look(blind: boolean): boolean;
  warn?(message: string): void;
}

/** Says when to look at a folder: at once on an event, and by a timer that runs faster while events fail to come. */
export class Notifier {
  readonly #options: NotifierOptions;
  #watcher: FSWatcher | undefined;
  #timer: NodeJS.Timeout | undefined;
  #blind = true;
  #busyUntil = 0;
  #held = true;
  #closed = false;

  constructor(folder: Folder, options: NotifierOptions) {
    this.#options = options;
    try {
      if (!options.poll) this.#watch(folder);
    } catch (error) {
      this.#loseEvents(error);
    }
    this.#schedule();
  }

  /** Something is about to happen, or just did: without events, look often for a while. */
  stir(): void {
    const wasQuiet = performance.now() > this.#busyUntil;
    this.#busyUntil = performance.now() + BUSY_FOR_MS;
    if (this.#blind && wasQuiet) this.#schedule();
  }

  /** Whether this keeps the process alive. */
  hold(held: boolean): void {
    this.#held = held;
    this.#timer?.[held ? "ref" : "unref"]();
  }

  close(): void {
    this.#closed = true;
    this.#watcher?.close();
    clearTimeout(this.#timer);
  }

  #watch(folder: Folder): void {
    this.#watcher = watch(folder.path, { persistent: false }, (_, name) => {
      if (name && !this.#closed && this.#options.changed(name)) this.#blind = false;
    }).on("error", (error) => this.#loseEvents(error));
  }

  #loseEvents(error: unknown): void {
    this.#blind = true;
    this.#options.warn?.(
      `no file events (${messageOf(error).split(",")[0]}), so the mailbox is polled: raise fs.inotify.max_user_instances to get them back`,
    );
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    if (this.#closed) return;
    const busy = performance.now() < this.#busyUntil;
    this.#timer = setTimeout(() => this.#tick(), this.#blind ? (busy ? BUSY_MS : QUIET_MS) : WITH_EVENTS_MS);
    if (!this.#held) this.#timer.unref();
  }

  #tick(): void {
    if (this.#options.look(this.#blind)) {
      this.#blind = true;
      this.#busyUntil = performance.now() + BUSY_FOR_MS;
    }
    this.#schedule();
  }
}
