import { PosternError, type Request, roleOf, targetOf } from "@postern/protocol";
import type { Limits } from "@postern/settings";
import type { Inbox } from "./inbox.ts";

/** A request's place in the queue, and then its hold on what it needed. */
export interface Ticket {
  n: number;
  /** Its `whoami`. */
  who: string;
  inbox: Inbox;
  /** A sandbox slot, the watcher's terminal, the start of another request, or room among the active requests. */
  needs: { slot: boolean; terminal: boolean; target: number | undefined; room: boolean };
}

const LOOKS_A_ROUND = 200;

export const takesOwnTerminal = (request: Request): boolean =>
  "interactive" in request && request.interactive && !request.terminal;

export function needsOf(request: Request, hasTerminal: boolean): Ticket["needs"] {
  const target = targetOf(request);
  const terminal = hasTerminal && takesOwnTerminal(request);
  if (roleOf(request) === "stop") return { slot: false, terminal, target: undefined, room: false };
  return { slot: target === undefined, terminal, target, room: target !== undefined };
}

/**
 * Says whose turn it is: each `whoami` in turn, and its lowest number first. A waiting request's text stays on disk,
 * and is read again at its turn.
 */
export class Queue {
  readonly concurrency: number;
  /** No more sandboxes are handed out. */
  draining = false;
  readonly #limits: Limits;
  readonly #byNumber = new Map<number, Ticket>();
  /** Each launcher's requests in order. The launcher that has waited longest for a turn comes first. */
  readonly #lines = new Map<string, Ticket[]>();
  /** Those that will never start, and those that need no slot: with every slot taken, no other can have a turn. */
  readonly #stopped = new Set<Ticket>();
  readonly #slotless = new Set<Ticket>();
  readonly #busy = { slots: 0, others: 0, terminal: false };
  #round = this.#byNumber.values();

  constructor(limits: Limits, concurrency: number) {
    this.#limits = limits;
    this.concurrency = concurrency;
  }

  /** The ticket of a request that waits. */
  get(n: number): Ticket | undefined {
    return this.#byNumber.get(n);
  }

  get isEmpty(): boolean {
    return this.#byNumber.size === 0;
  }

  /** Which of the things that a request may wait for are all in use. */
  get taken(): { slots: boolean; terminal: boolean } {
    return { slots: this.#busy.slots >= this.concurrency, terminal: this.#busy.terminal };
  }

  get #hasSlot(): boolean {
    return !this.draining && this.#busy.slots < this.concurrency;
  }

  mayStart({ needs }: Ticket): boolean {
    if (needs.slot && !this.#hasSlot) return false;
    if (needs.terminal && this.#busy.terminal) return false;
    return needs.target === undefined || !this.#byNumber.has(needs.target);
  }

  /** Throws `denied` when the queue is full. */
  wait(ticket: Ticket): void {
    if (this.#byNumber.size >= this.#limits.waitingRequests) throw this.#full("waitingRequests");
    const line = this.#lines.get(ticket.who) ?? [];
    line.splice(line.findLastIndex(({ n }) => n < ticket.n) + 1, 0, ticket);
    this.#lines.set(ticket.who, line);
    this.#byNumber.set(ticket.n, ticket);
    if (!ticket.needs.slot) this.#slotless.add(ticket);
    ticket.inbox.stopper.signal.onabort = () => this.#stopped.add(ticket);
  }

  /** The next waiting request that may start, or never will. With `any`, just the next. */
  next(any: boolean): Ticket | undefined {
    const [stopped] = this.#stopped;
    if (stopped) return stopped;
    if (!any && !this.#hasSlot && ![...this.#slotless].some((ticket) => this.mayStart(ticket))) return undefined;
    for (const line of this.#lines.values()) {
      const found = line.find((ticket) => any || this.mayStart(ticket));
      if (found) return found;
    }
    return undefined;
  }

  /** Its launcher has had a turn, and goes to the back. */
  remove(ticket: Ticket): void {
    const line = this.#lines.get(ticket.who) ?? [];
    line.splice(line.indexOf(ticket), 1);
    this.#byNumber.delete(ticket.n);
    this.#stopped.delete(ticket);
    this.#slotless.delete(ticket);
    ticket.inbox.stopper.signal.onabort = null;
    this.#lines.delete(ticket.who);
    if (line.length > 0) this.#lines.set(ticket.who, line);
  }

  /** Takes what a starting request needs, until `vacate`. Throws `denied` when too many are active. */
  occupy(ticket: Ticket): Ticket {
    const { needs } = ticket;
    if (needs.room && this.#busy.others >= this.#limits.activeRequests) throw this.#full("activeRequests");
    this.#busy[needs.slot ? "slots" : "others"]++;
    if (needs.terminal) this.#busy.terminal = true;
    return ticket;
  }

  vacate({ needs }: Ticket): void {
    this.#busy[needs.slot ? "slots" : "others"]--;
    if (needs.terminal) this.#busy.terminal = false;
  }

  /** The next few waiting requests, round and round, so that a long queue costs no more at a time than a short one. */
  nextRound(): Ticket[] {
    const tickets: Ticket[] = [];
    for (const ticket of this.#round) if (tickets.push(ticket) === LOOKS_A_ROUND) return tickets;
    this.#round = this.#byNumber.values();
    return tickets;
  }

  #full(limit: "activeRequests" | "waitingRequests"): PosternError {
    const message = `the watcher is at limits.${limit} (${this.#limits[limit]}): wait for earlier requests, or raise it`;
    return new PosternError("denied", message);
  }
}
