import { steadyMs } from "@postern/protocol";

const SLICE_MS = 10;

/** Works through items a slice at a time, so that timers and sockets get their turn however many there are. */
export class Backlog<T> {
  readonly #items = new Set<T>();
  readonly #work: (item: T) => void;
  #turn: NodeJS.Immediate | undefined;

  constructor(work: (item: T) => void) {
    this.#work = work;
  }

  get size(): number {
    return this.#items.size;
  }

  /** An item that waits already keeps its place. */
  add(item: T): void {
    this.#items.add(item);
    this.#turn ??= setImmediate(() => this.#slice());
  }

  clear(): void {
    this.#items.clear();
  }

  #slice(): void {
    const endsAt = steadyMs() + SLICE_MS;
    for (const item of this.#items) {
      if (steadyMs() > endsAt) break;
      this.#items.delete(item);
      this.#work(item);
    }
    this.#turn = this.#items.size > 0 ? setImmediate(() => this.#slice()) : undefined;
  }
}
