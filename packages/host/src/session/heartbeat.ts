import { setTimeout as sleep } from "node:timers/promises";
import { HOST_FILE, type HostInfo, messageOf, PosternError, quote } from "@postern/protocol";
import { type Folder, readHostFile } from "@postern/system";
import type { DiskReserve } from "../claims/disk-reserve.ts";

// A little under a second, so that two looks a second apart never see the same beat.
const BEAT_MS = 900;
const OVERDUE_MS = 1200;
/** A beat this late may have let another watcher take the mailbox for abandoned. */
const LAPSE_MS = 2500;
const SETTLE_MS = 100;
const DOUBT_MS = 5000;

export const busy = (folder: Folder): PosternError =>
  new PosternError(
    "mailbox_busy",
    `another watcher is serving ${quote(folder.name)}: stop that one, or give this one its own --mailbox`,
  );

export type State = "starting" | "ready" | "ending" | "stopped";

export interface HeartbeatParts {
  folder: Folder;
  reserve: DiskReserve;
  fixed: Omit<HostInfo, "state" | "next" | "beat"> & { instance: string };
  current(): Pick<HostInfo, "next" | "fault" | "waits">;
  /** A service, which no launcher may be able to stop. */
  keep: boolean;
  notice(message: string): void;
}

/** Keeps `host.json` beating, and finds out when the mailbox is no longer this watcher's. */
export class Heartbeat {
  readonly #parts: HeartbeatParts;
  readonly #loss = new AbortController();
  #state: State = "starting";
  #beat = 0;
  #beatAt = performance.now();
  #doubtUntil = performance.now() + DOUBT_MS;
  #rival: { instance: string; beat: number; seenAt: number } | undefined;
  #failing = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(parts: HeartbeatParts) {
    this.#parts = parts;
  }

  /** Aborted with a PosternError when the mailbox was deleted or taken over. */
  get lost(): AbortSignal {
    return this.#loss.signal;
  }

  /** Of watchers that start together, one gets past this. `replacing` says that a dead watcher's file is in the way. */
  async claim(replacing: boolean): Promise<void> {
    const { folder, fixed } = this.#parts;
    if (replacing) {
      folder.publish(HOST_FILE, this.#text());
      await sleep(SETTLE_MS);
      if (readHostFile(folder)?.instance !== fixed.instance) throw busy(folder);
    } else if (!folder.publishFirst(HOST_FILE, this.#text())) {
      throw busy(folder);
    }
    this.#parts.reserve.replenish();
    this.#timer = setInterval(() => this.#tick(), BEAT_MS);
  }

  announce(state: State): void {
    this.#state = state;
    if (!this.lost.aborted) this.#write();
    if (state === "stopped") clearInterval(this.#timer);
  }

  /** Whether it is safe to act. If the beat is overdue, after a suspension or amid long work, it is made up first. */
  holds(): boolean {
    if (performance.now() - this.#beatAt > OVERDUE_MS) this.#tick();
    return !this.lost.aborted;
  }

  #tick(): void {
    const { folder, reserve } = this.#parts;
    if (this.lost.aborted || this.#state === "stopped") return;
    if (folder.deleted) {
      this.#loss.abort(new PosternError("interrupted", `the mailbox ${quote(folder.name)} was deleted: start again`));
    } else if (this.#isOusted()) {
      this.#loss.abort(busy(folder));
    } else {
      this.#write();
      reserve.replenish();
    }
  }

  /**
   * One foreign `host.json` is a forgery, and is overwritten; a beating one is a rival. A real rival can only have
   * started while this watcher was starting or had lapsed, so at other times a service takes even that for a forgery.
   */
  #isOusted(): boolean {
    const now = performance.now();
    const lapsed = now - this.#beatAt > LAPSE_MS;
    if (lapsed) this.#doubtUntil = now + DOUBT_MS;
    const seen = readHostFile(this.#parts.folder);
    if (!seen || seen.instance === this.#parts.fixed.instance) return false;
    const before = this.#rival;
    this.#rival = { instance: seen.instance, beat: seen.beat, seenAt: now };
    const beating = before?.instance === seen.instance && before.beat !== seen.beat && now - before.seenAt < DOUBT_MS;
    return lapsed || (beating && (!this.#parts.keep || now < this.#doubtUntil));
  }

  #text(): string {
    const { fixed, current } = this.#parts;
    return `${JSON.stringify({ ...fixed, state: this.#state, ...current(), beat: ++this.#beat }, null, 2)}\n`;
  }

  #write(): void {
    this.#beatAt = performance.now();
    try {
      const text = this.#text();
      this.#parts.reserve.drawOn(() => this.#parts.folder.publish(HOST_FILE, text));
      this.#failing = false;
    } catch (error) {
      if (!this.#failing) this.#parts.notice(`${HOST_FILE} cannot be written: ${messageOf(error)}`);
      this.#failing = true;
    }
  }
}
