const MOST_ITEMS = 1000;
const MOST_BYTES = 2 * 1024 * 1024;

export interface Arrival {
  time: string;
  n: number;
  text: string;
}

const isAfter = (one: Arrival, other: Arrival): boolean =>
  one.time > other.time || (one.time === other.time && one.n > other.n);

/**
 * Entries are written as requests end, and the console shows them as they arrived. This puts them back in that order
 * within a window, so a run that outlasted a great many others comes later than it began.
 */
export class ArrivalOrder {
  readonly #items: Arrival[] = [];
  readonly #emit: (text: string) => void;
  #bytes = 0;

  constructor(emit: (text: string) => void) {
    this.#emit = emit;
  }

  add(item: Arrival): void {
    this.#items.splice(this.#items.findLastIndex((earlier) => !isAfter(earlier, item)) + 1, 0, item);
    this.#bytes += item.text.length;
    while (this.#items.length > MOST_ITEMS || this.#bytes > MOST_BYTES) this.#release();
  }

  flush(): void {
    while (this.#items.length > 0) this.#release();
  }

  #release(): void {
    const { text } = this.#items.shift() as Arrival;
    this.#bytes -= text.length;
    this.#emit(text);
  }
}
