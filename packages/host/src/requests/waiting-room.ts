import type { Inbox } from "./inbox.ts";

export interface Waiter {
  n: number;
  inbox: Inbox;
  /** A sandbox slot, the watcher's terminal, or the start of the request that it attaches to. */
  needs: { slot: boolean; terminal: boolean; target?: number | undefined };
}

const LOOKS_A_ROUND = 200;

/** Requests that cannot start yet, lowest first. Their text stays on disk and is read again when their turn comes. */
export class WaitingRoom {
  readonly #byNumber = new Map<number, Waiter>();
  readonly #inOrder: Waiter[] = [];
  #cursor = 0;

  get size(): number {
    return this.#inOrder.length;
  }

  get(n: number): Waiter | undefined {
    return this.#byNumber.get(n);
  }

  add(waiter: Waiter): void {
    this.#byNumber.set(waiter.n, waiter);
    this.#inOrder.splice(this.#inOrder.findLastIndex(({ n }) => n < waiter.n) + 1, 0, waiter);
  }

  remove(n: number): Waiter | undefined {
    const waiter = this.#byNumber.get(n);
    if (waiter) this.#inOrder.splice(this.#inOrder.indexOf(waiter), 1);
    this.#byNumber.delete(n);
    return waiter;
  }

  lowest(eligible: (waiter: Waiter) => boolean): Waiter | undefined {
    return this.#inOrder.find(eligible);
  }

  /** The next few, round and round, so that a full room costs no more at a time than a small one. */
  nextRound(): Waiter[] {
    if (this.#cursor >= this.size) this.#cursor = 0;
    this.#cursor += LOOKS_A_ROUND;
    return this.#inOrder.slice(this.#cursor - LOOKS_A_ROUND, this.#cursor);
  }
}
