import { setImmediate } from "node:timers/promises";
import type { Side } from "./side.ts";

/** The longest that a pass keeps the thread from requests and heartbeats. */
const TURN_MS = 20;

/** Cuts long work on two sides into turns. Each finds its folders afresh, since they may have been moved meanwhile. */
export class Turns {
  readonly #sides: Side[];
  #began = 0;

  constructor({ user, copy }: { user: Side; copy: Side }) {
    this.#sides = [user, copy];
    this.#begin();
  }

  get isOver(): boolean {
    return performance.now() - this.#began > TURN_MS;
  }

  async next(): Promise<void> {
    await setImmediate();
    this.#begin();
  }

  #begin(): void {
    for (const side of this.#sides) side[Symbol.dispose]();
    this.#began = performance.now();
  }
}

/** Gives a function that runs each piece of work once all the earlier ones have ended, however they did. */
export function oneAtATime(): <T>(work: () => Promise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  return (work) => {
    const done = last.then(work);
    last = Promise.allSettled([done]);
    return done;
  };
}
