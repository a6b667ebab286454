import { DONE_FILE, HOST_FILE, messageOf, PosternError, parseRequestFile, requestFile } from "@postern/protocol";
import { Backlog, Notifier, type Subscribe } from "@postern/system";
import { watch } from "chokidar";
import { summarise } from "../journal/summary.ts";
import { History, type HistoryParts } from "./history.ts";
import type { Ticket } from "./queue.ts";

const ROUND_MS = 80;
/** Once nothing has run, waited or come for this long, looks are fewer, and only a listing brings a round. */
const IDLE_AFTER_MS = 30_000;
const SCAN_MS = 1000;
/** Listing the folder takes at most this share of the time, however long the history. */
const SCAN_SHARE = 1 / 300;
const REUSE_GRACE_MS = 500;
/** Launchers that reserved these numbers may publish them in any order. */
const PROBED_AHEAD = 16;

const scanMs = (blind: boolean): number => (blind ? SCAN_MS / 2 : SCAN_MS);

/**
 * chokidar's raw events name a file at once, and are never merged. With every file ignored it keeps no record of the
 * folder, so an event costs the same however many old files there are.
 */
const mailboxEvents: Subscribe = ({ name: path }, changed, failed) => {
  const watcher = watch(path, { ignored: (seen) => seen !== path, followSymlinks: false, depth: 0, persistent: false })
    .on("raw", (_, name) => changed(name))
    .on("error", failed);
  return () => void watcher.close();
};

export interface RequestScannerParts extends Omit<HistoryParts, "take"> {
  /** Whether the mailbox is still this watcher's. */
  holds(): boolean;
  onDone(): void;
}

/**
 * Notices what launchers write, in three ways of falling speed and rising certainty: events, probing the next
 * numbers, and listing the folder.
 */
export class RequestScanner {
  readonly history: History;
  readonly #parts: RequestScannerParts;
  readonly #notifier: Notifier;
  readonly #found = new Backlog<number>((n) => this.#take(n));
  #roundAt = 0;
  #activeAt = performance.now();
  #scannedAt = 0;
  #scanCostMs = 0;
  #reused = new Map<number, number>();
  #lastFault = "";

  constructor(parts: RequestScannerParts) {
    this.#parts = parts;
    this.history = new History({ ...parts, take: (n) => this.#take(n) });
    this.#notifier = new Notifier(parts.folder, {
      subscribe: parts.settings.poll ? undefined : mailboxEvents,
      warn: parts.notice,
      isIdle: () => this.#isIdle(),
      changed: (name) => this.#guarded(() => this.#changed(name)),
      look: (blind) => this.#guarded(() => this.#look(blind)),
    });
  }

  /** Lists the folder, and deals with every request in it before it returns. */
  scanAll(): void {
    this.#guarded(() => this.#scan((n) => this.#take(n)));
  }

  close(): void {
    this.#notifier.close();
    this.#found.clear();
  }

  #isIdle(): boolean {
    return performance.now() - this.#activeAt > IDLE_AFTER_MS;
  }

  #take(n: number): boolean {
    return this.#guarded(() => {
      this.history.check(n);
      const isNew = this.#parts.pipeline.read(n);
      if (!isNew) return false;
      this.history.taken(n);
      this.#activeAt = performance.now();
      return true;
    });
  }

  /** Returns whether the folder held a request that was not known. */
  #scan(take: (n: number) => void): boolean {
    const began = performance.now();
    const { unseen, reused, known } = this.#sortNames();
    this.#scannedAt = performance.now();
    this.#scanCostMs = this.#scannedAt - began;
    this.history.checkSome(known);
    this.#refuseReused(reused);
    for (const n of unseen.sort((one, other) => one - other)) take(n);
    return unseen.length > 0;
  }

  #changed(name: string): boolean {
    if (name === DONE_FILE) this.#checkDone();
    const file = parseRequestFile(name);
    if (file?.part === "in" || file?.part === "ctl") return this.#lookAtInput(file.n);
    // A launcher's draft that has gone may have been moved into a seal, which gives no event of its own.
    if (!file && name !== HOST_FILE && !name.startsWith(".tmp-")) for (const n of this.history.likely) this.#take(n);
    if (file?.part !== "json") return false;
    this.#checkDone();
    return this.#take(file.n);
  }

  /** `req-N.ctl` or `req-N.in` may have grown. Returns whether the request is a live one. */
  #lookAtInput(n: number): boolean {
    const { queue, jobs } = this.#parts.pipeline;
    const ticket = queue.get(n);
    if (ticket) this.#lookAtWaiting(ticket, false);
    jobs.get(n)?.inbox.look(false);
    return ticket !== undefined || jobs.has(n);
  }

  #lookAtWaiting({ inbox }: Ticket, blind: boolean): void {
    inbox.look(blind);
    if (inbox.stopReason) this.#parts.pipeline.advance();
  }

  #look(blind: boolean): boolean {
    const { folder, pipeline } = this.#parts;
    const now = performance.now();
    let found = false;
    for (const { inbox } of pipeline.jobs.values()) found = inbox.look(blind) || found;
    if (pipeline.jobs.size > 0 || !pipeline.queue.isEmpty || pipeline.reader.unfinished.length > 0)
      this.#activeAt = now;
    const roundMs = this.#isIdle() ? scanMs(blind) : ROUND_MS;
    if (now - this.#roundAt >= roundMs) {
      found = this.#round(blind, now) || found;
      this.#roundAt = performance.now();
      return found;
    }
    // Each name that is asked for costs a share a round trip, so between rounds it is only the likeliest.
    return (folder.stat(requestFile(pipeline.next, "json")) !== undefined && this.#probe()) || found;
  }

  /** The slower work. Each step is tried whatever became of the one before. */
  #round(blind: boolean, now: number): boolean {
    const { pipeline, claims } = this.#parts;
    const found = this.#guarded(() => this.#probe());
    for (const n of [...pipeline.reader.unfinished, ...this.history.likely]) this.#take(n);
    for (const ticket of pipeline.queue.nextRound()) this.#guarded(() => this.#lookAtWaiting(ticket, blind));
    if (pipeline.reader.faulted) this.#guarded(() => pipeline.advance());
    this.#guarded(() => claims.retry());
    this.#guarded(() => this.history.expire());
    if (now - this.#scannedAt < Math.max(scanMs(blind), this.#scanCostMs / SCAN_SHARE)) return found;
    return this.#guarded(() => this.#scan((n) => this.#found.add(n))) || found;
  }

  #checkDone(): void {
    if (this.#parts.folder.stat(DONE_FILE)) this.#parts.onDone();
  }

  #probe(): boolean {
    const { pipeline } = this.#parts;
    this.#checkDone();
    let found = false;
    const { next } = pipeline;
    for (let n = next; n < next + PROBED_AHEAD; n++) {
      if (pipeline.read(n)) found = true;
      // A number that nobody has reserved is the end of the line.
      else if (!this.#parts.folder.stat(requestFile(n, "ctl"))) break;
    }
    return found;
  }

  #sortNames(): { unseen: number[]; reused: number[]; known: number[] } {
    const { folder, claimsFile, pipeline } = this.#parts;
    const names = new Set(folder.list());
    const has = (n: number, part: "exit" | "out" | "result") => names.has(requestFile(n, part));
    const [unseen, reused, known] = [[] as number[], [] as number[], [] as number[]];
    for (const name of names) {
      const n = name.endsWith(".json") ? parseRequestFile(name)?.n : undefined;
      if (n !== undefined && claimsFile.used.has(n)) known.push(n);
      if (n === undefined || claimsFile.open.has(n)) continue;
      if (!pipeline.knows(n)) unseen.push(n);
      else if (!claimsFile.used.has(n)) continue;
      else if (!has(n, "exit")) reused.push(n);
      else if (!has(n, "result") && !has(n, "out")) this.history.collected(n);
    }
    return { unseen, reused, known };
  }

  // Someone who deletes a request's files may be caught between the two, so one sighting is not enough.
  #refuseReused(numbers: number[]): void {
    const now = performance.now();
    this.#reused = new Map(numbers.map((n) => [n, this.#reused.get(n) ?? now]));
    for (const [n, since] of this.#reused) {
      if (now - since < REUSE_GRACE_MS || this.#take(n)) continue;
      const message = `number ${n} was already used in this session: take "next" from host.json`;
      this.#parts.claims.refuse(summarise(n), new PosternError("invalid_request", message));
      this.#reused.delete(n);
    }
  }

  // A share that fails for a while must not end the watcher.
  #guarded(work: () => unknown): boolean {
    try {
      return this.#parts.holds() && work() === true;
    } catch (error) {
      if (messageOf(error) !== this.#lastFault) this.#parts.notice(`the mailbox cannot be read: ${messageOf(error)}`);
      this.#lastFault = messageOf(error);
      return false;
    }
  }
}
