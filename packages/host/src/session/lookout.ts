import { Backlog } from "@postern/mailbox/backlog";
import type { Folder } from "@postern/mailbox/folder";
import { Notifier } from "@postern/mailbox/notifier";
import { messageOf, PosternError } from "@postern/protocol/errors";
import { DONE_FILE, parseRequestFile, requestFile } from "@postern/protocol/names";
import type { Dispatcher } from "../requests/dispatcher.ts";
import type { Registrar } from "../requests/registrar.ts";
import { summarise } from "../requests/summary.ts";
import type { Ledger } from "../state/ledger.ts";
import type { History } from "./history.ts";

const ROUND_MS = 90;
const SWEEP_MS = 1000;
/** Listing the folder takes at most this share of the time, however long the history. */
const SWEEP_SHARE = 1 / 300;
const REUSE_GRACE_MS = 500;
/** Launchers that reserved these numbers may publish them in any order. */
const PROBED_AHEAD = 16;

export interface LookoutParts {
  folder: Folder;
  ledger: Ledger;
  dispatcher: Dispatcher;
  registrar: Registrar;
  history: History;
  poll: boolean;
  /** Whether the mailbox is still this watcher's. */
  holds(): boolean;
  onDone(): void;
  /** Called about ten times a second. */
  onRound(): void;
  notice(message: string): void;
}

/**
 * Notices what launchers write, in three ways of falling speed and rising certainty: events, probing the next
 * numbers, and listing the folder.
 */
export class Lookout {
  readonly #parts: LookoutParts;
  readonly #notifier: Notifier;
  readonly #found = new Backlog<number>((n) => this.#take(n));
  #roundAt = 0;
  #sweptAt = 0;
  #sweepCostMs = 0;
  #reused = new Map<number, number>();
  #lastFault = "";

  constructor(parts: LookoutParts) {
    this.#parts = parts;
    this.#notifier = new Notifier(parts.folder, {
      poll: parts.poll,
      warn: parts.notice,
      changed: (name) => this.#guarded(() => this.#changed(name)),
      look: (blind) => this.#guarded(() => this.#look(blind)),
    });
  }

  /** Lists the folder, and deals with every request in it before it returns. */
  sweepAll(): void {
    this.#guarded(() => this.#sweep((n) => this.#take(n)));
  }

  close(): void {
    this.#notifier.close();
    this.#found.clear();
  }

  #take(n: number): boolean {
    return this.#guarded(() => this.#parts.dispatcher.notice(n));
  }

  /** Returns whether the folder held a request that was not known. */
  #sweep(take: (n: number) => void): boolean {
    const began = performance.now();
    const { unseen, reused } = this.#survey();
    this.#sweptAt = performance.now();
    this.#sweepCostMs = this.#sweptAt - began;
    this.#refuseReused(reused);
    for (const n of unseen.sort((one, other) => one - other)) take(n);
    return unseen.length > 0;
  }

  #changed(name: string): boolean {
    if (name === DONE_FILE) this.#checkDone();
    const file = parseRequestFile(name);
    if (file?.part === "in" || file?.part === "ctl") return this.#parts.dispatcher.nudge(file.n);
    if (file?.part !== "json") return false;
    this.#checkDone();
    return this.#parts.dispatcher.notice(file.n);
  }

  #look(blind: boolean): boolean {
    const { dispatcher, registrar, history } = this.#parts;
    const now = performance.now();
    const isRound = now - this.#roundAt >= ROUND_MS;
    let found = dispatcher.look(blind);
    // Each name that is asked for costs a share a round trip, so between rounds it is only the likeliest.
    if (!isRound && !this.#parts.folder.stat(requestFile(dispatcher.next, "json"))) return found;
    this.#checkDone();
    found = this.#probe() || found;
    if (!isRound) return found;
    this.#roundAt = now;
    dispatcher.lookAtQueued(blind);
    registrar.retry();
    history.expire();
    this.#parts.onRound();
    if (now - this.#sweptAt >= Math.max(blind ? SWEEP_MS / 2 : SWEEP_MS, this.#sweepCostMs / SWEEP_SHARE)) {
      return this.#sweep((n) => this.#found.add(n)) || found;
    }
    return found;
  }

  #checkDone(): void {
    if (this.#parts.folder.stat(DONE_FILE)) this.#parts.onDone();
  }

  #probe(): boolean {
    const { dispatcher } = this.#parts;
    let found = false;
    const { next } = dispatcher;
    for (let n = next; n < next + PROBED_AHEAD; n++) {
      if (dispatcher.notice(n)) found = true;
      // A number that nobody has reserved is the end of the line.
      else if (!this.#parts.folder.stat(requestFile(n, "ctl"))) break;
    }
    return found;
  }

  #survey(): { unseen: number[]; reused: number[] } {
    const { folder, ledger, dispatcher, history } = this.#parts;
    const names = new Set(folder.list());
    const has = (n: number, part: "exit" | "out" | "result") => names.has(requestFile(n, part));
    const [unseen, reused] = [[] as number[], [] as number[]];
    for (const name of names) {
      const n = name.endsWith(".json") ? parseRequestFile(name)?.n : undefined;
      if (n === undefined || ledger.open.has(n)) continue;
      if (!dispatcher.knows(n)) unseen.push(n);
      else if (!ledger.used.has(n)) continue;
      else if (!has(n, "exit")) reused.push(n);
      else if (!has(n, "result") && !has(n, "out")) history.collected(n);
    }
    return { unseen, reused };
  }

  // Someone who deletes a request's files may be caught between the two, so one sighting is not enough.
  #refuseReused(numbers: number[]): void {
    const now = performance.now();
    this.#reused = new Map(numbers.map((n) => [n, this.#reused.get(n) ?? now]));
    for (const [n, since] of this.#reused) {
      if (now - since < REUSE_GRACE_MS) continue;
      const message = `number ${n} was already used in this session: take "next" from host.json`;
      this.#parts.registrar.refuse(summarise(n), new PosternError("invalid_request", message));
      this.#reused.delete(n);
    }
  }

  // A share that fails for a while must not end the watcher.
  #guarded(work: () => boolean): boolean {
    try {
      return this.#parts.holds() && work();
    } catch (error) {
      if (messageOf(error) !== this.#lastFault) this.#parts.notice(`the mailbox cannot be read: ${messageOf(error)}`);
      this.#lastFault = messageOf(error);
      return false;
    }
  }
}
