import { endOfEntry, isRun, startOfEntry } from "../journal/entry.ts";
import type { Observation, Observer } from "../journal/observer.ts";
import { type Summary, secretsOf } from "../journal/summary.ts";
import { Block, type BlockParts } from "./block.ts";

const MOST_WAITING = 2000;
/** After this much printing, requests get their turn on the event loop. */
const SLICE_MS = 1;
/** A run that has printed nothing for this long gives way to one that waits. */
const SILENCE_MS = 2000;
/** One that keeps printing gives way when the next has waited this long. */
const WAIT_MS = 10_000;
/** With this many waiting, nobody keeps the screen while it has nothing to show. */
const CROWD = 200;

/** Shows concurrent runs one at a time, in order of arrival. */
export class SharedView implements Observer {
  readonly #parts: BlockParts;
  #hurried = false;
  #current: Block | undefined;
  /** The runs that have something to show, and the finished lines of other requests. */
  readonly #queue = new Set<Block | { line: string; queuedAt: number }>();
  #missed = 0;
  #soon: NodeJS.Immediate | undefined;
  #later: NodeJS.Timeout | undefined;

  constructor(parts: Omit<BlockParts, "waitingBytes">) {
    this.#parts = { ...parts, waitingBytes: 0 };
  }

  /** Whether all has gone to the writer. */
  get idle(): boolean {
    return this.#queue.size === 0 && !this.#current?.ready && this.#missed === 0;
  }

  begin(summary: Summary): Observation {
    const entry = startOfEntry(summary);
    if (!isRun(entry)) {
      return {
        end: (result) => {
          if (!result.error || !this.#admit()) return;
          const line = this.#parts.wording.operation(entry, endOfEntry(summary, result));
          this.#queue.add({ line, queuedAt: performance.now() });
          this.resume();
        },
      };
    }
    if (!this.#admit()) return { end() {} };
    const block = new Block(this.#parts, entry, secretsOf(summary));
    this.#enqueue(block);
    return {
      output: (chunk) => {
        if (entry.terminal) return;
        block.output(chunk, block === (this.#current ?? this.#first));
        this.#enqueue(block);
      },
      skip: (bytes) => entry.terminal || block.excerpt.skip(bytes),
      end: (result) => {
        block.ending = endOfEntry(summary, result);
        this.#enqueue(block);
      },
    };
  }

  /** Printing waits for the next round of the event loop, so that an answer goes out first. */
  resume(): void {
    this.#soon ??= setImmediate(() => {
      this.#soon = undefined;
      this.#print(this.#hurried);
    });
  }

  /** The screen is about to be used by someone else. */
  interrupt(): void {
    this.#print(true, 20 * SLICE_MS);
    this.#current?.part();
  }

  /** No more requests will come: nothing waits for its turn any longer. */
  hurry(): void {
    this.#hurried = true;
    this.resume();
  }

  get #first() {
    return this.#queue.values().next().value;
  }

  #admit(): boolean {
    if (this.#queue.size >= MOST_WAITING) this.#missed++;
    return this.#queue.size < MOST_WAITING;
  }

  #enqueue(block: Block): void {
    if (!block.ready || this.#queue.has(block)) return;
    if (block !== this.#current) {
      block.queuedAt = performance.now();
      this.#queue.add(block);
    }
    this.resume();
  }

  #print(hurried: boolean, sliceMs = SLICE_MS): void {
    clearTimeout(this.#later);
    const end = performance.now() + sliceMs;
    while (!this.#parts.writer.busy && this.#step(hurried)) {
      if (performance.now() < end) continue;
      this.resume();
      return;
    }
  }

  /** Returns whether there may be more to do now. */
  #step(hurried: boolean): boolean {
    const { writer, wording } = this.#parts;
    const [current, first] = [this.#current, this.#first];
    if (current?.ready) {
      if (current.show()) this.#current = undefined;
      return true;
    }
    if (!first) {
      if (this.#missed === 0) return false;
      current?.stepAside();
      writer.line(wording.aside({}, `the console fell behind and left out ${this.#missed} requests: see postern log`));
      this.#missed = 0;
      return false;
    }
    const mayKeep = current && !hurried && this.#queue.size < CROWD;
    const leftMs = mayKeep ? Math.min(current.activeAt + SILENCE_MS, first.queuedAt + WAIT_MS) - performance.now() : 0;
    if (leftMs > 0) {
      this.#later = setTimeout(() => this.resume(), leftMs);
      return false;
    }
    current?.stepAside();
    this.#queue.delete(first);
    this.#current = first instanceof Block ? first : undefined;
    if (!(first instanceof Block)) writer.line(first.line);
    return true;
  }
}
