import { messageOf, steadyMs } from "@postern/protocol";
import { Backlog } from "./backlog.ts";
import type { Folder } from "./folder.ts";

const WITH_EVENTS_MS = 100;
const QUIET_MS = 50;
const BUSY_MS = 4;
const BUSY_FOR_MS = 500;
/** Node reads events for as long as they keep coming, so past this many between two looks they are turned off. */
const FLOOD_EVENTS = 20_000;
const FLOOD_PAUSE_MS = 1000;
const CROWD_PAUSE_MS = 10_000;

const SAMPLE_EVENTS = 400;
const SAMPLE_WITHIN_MS = 2000;
/** A launcher that is alone has a use for about one event in eight. */
const LEAST_USEFUL = SAMPLE_EVENTS / 40;

/** Each event wakes every launcher in a folder. This tells when one is woken often, and nearly always for others. */
export class Crowd {
  #since = 0;
  #events = 0;
  #useful = 0;

  /** Counts an event, and returns whether polling would be cheaper. */
  count(useful: boolean, now: number): boolean {
    if (this.#events === SAMPLE_EVENTS || now - this.#since > SAMPLE_WITHIN_MS) {
      [this.#since, this.#events, this.#useful] = [now, 0, 0];
    }
    if (useful) this.#useful++;
    return ++this.#events === SAMPLE_EVENTS && this.#useful < LEAST_USEFUL;
  }
}

/** Asks for a folder's events, each with the name of a file if there is one. Returns the way to stop them. */
export type Subscribe = (
  folder: Folder,
  changed: (name: string | null) => void,
  failed: (error: unknown) => void,
) => () => void;

export interface NotifierOptions {
  /** Without it the folder is only polled. */
  subscribe: Subscribe | undefined;
  /** An event named this file. Returns whether the other side must have caused it. */
  changed(name: string): boolean;
  /** Time to look. `blind` means that events cannot be relied on. Returns whether anything new was found. */
  look(blind: boolean): boolean;
  /** Does without events for a while when nearly all of them are for others. */
  oneOfMany?: boolean;
  /** While nothing is expected, a folder without events is looked at no oftener than one with them. */
  isIdle?(): boolean;
  warn?(message: string): void;
}

/** Says when to look at a folder: at once on an event, and by a timer that runs faster while events fail to come. */
export class Notifier {
  readonly #options: NotifierOptions;
  readonly #folder: Folder;
  readonly #names: Backlog<string>;
  #events = 0;
  #unsubscribe: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;
  #blind = true;
  #crowded = false;
  #activeAt = Number.NEGATIVE_INFINITY;
  #scheduledMs = 0;
  #held = true;
  #closed = false;

  constructor(folder: Folder, options: NotifierOptions) {
    this.#options = options;
    this.#folder = folder;
    const crowd = options.oneOfMany ? new Crowd() : undefined;
    this.#names = new Backlog((name) => {
      const useful = options.changed(name);
      if (useful) this.#blind = false;
      if (!crowd?.count(useful, steadyMs())) return;
      this.#crowded = true;
      this.#pauseEvents(CROWD_PAUSE_MS);
      this.#schedule();
    });
    this.#watch();
    this.#schedule();
  }

  /** Whether the other side's writes give events here, which shows that nothing caches the folder in between. */
  get hearsEvents(): boolean {
    return !this.#blind;
  }

  /** Something is about to happen, or just did: without events, look often for a while. */
  expectNews(): void {
    this.#activeAt = steadyMs();
    if (this.#intervalMs() < this.#scheduledMs) this.#schedule();
  }

  /** Whether this keeps the process alive. */
  hold(held: boolean): void {
    this.#held = held;
    this.#timer?.[held ? "ref" : "unref"]();
  }

  close(): void {
    this.#closed = true;
    this.#unsubscribe?.();
    this.#names.clear();
    clearTimeout(this.#timer);
  }

  #watch(): void {
    if (this.#closed) return;
    this.#crowded = false;
    try {
      this.#unsubscribe = this.#options.subscribe?.(
        this.#folder,
        (name) => this.#heard(name),
        (error) => this.#loseEvents(error),
      );
    } catch (error) {
      this.#loseEvents(error);
    }
  }

  #heard(name: string | null): void {
    if (name) this.#names.add(name);
    if (++this.#events < FLOOD_EVENTS && this.#names.size < FLOOD_EVENTS) return;
    this.#blind = true;
    this.#pauseEvents(FLOOD_PAUSE_MS);
  }

  #pauseEvents(ms: number): void {
    this.#unsubscribe?.();
    this.#names.clear();
    setTimeout(() => this.#watch(), ms).unref();
  }

  #loseEvents(error: unknown): void {
    this.#blind = true;
    this.#options.warn?.(
      `no file events (${messageOf(error).split(",")[0]}), so the mailbox is polled: raise fs.inotify.max_user_instances to get them back`,
    );
  }

  #intervalMs(): number {
    const quietMs = steadyMs() - this.#activeAt;
    // An answer that has taken long will hardly be the worse for half as long again.
    if (this.#crowded) return Math.min(QUIET_MS, Math.max(BUSY_MS, Math.floor(quietMs / 2)));
    if (this.#blind && quietMs < BUSY_FOR_MS) return BUSY_MS;
    return this.#blind && !this.#options.isIdle?.() ? QUIET_MS : WITH_EVENTS_MS;
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    if (this.#closed) return;
    this.#scheduledMs = this.#intervalMs();
    this.#timer = setTimeout(() => this.#tick(), this.#scheduledMs);
    if (!this.#held) this.#timer.unref();
  }

  #tick(): void {
    this.#events = 0;
    if (this.#options.look(this.#blind)) {
      this.#blind ||= !this.#crowded;
      this.#activeAt = steadyMs();
    }
    this.#schedule();
  }
}
