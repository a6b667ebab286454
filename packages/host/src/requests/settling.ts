/**
 * Gives a file that is written in place time to be finished: it has settled once it has stayed the same for a while,
 * or has kept changing for too long.
 */
export class Settling {
  readonly #since: number;
  #changedAt: number;
  #size = -1;

  constructor(now: number) {
    this.#since = now;
    this.#changedAt = now;
  }

  settled(size: number, now: number): boolean {
    if (size !== this.#size) this.#changedAt = now;
    this.#size = size;
    // A shell's redirection leaves the file empty while the program that fills it starts.
    const patienceMs = size === 0 ? 5000 : 1500;
    return now - this.#changedAt >= patienceMs || now - this.#since >= 10_000;
  }
}
