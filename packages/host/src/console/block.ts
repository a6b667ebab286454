import type { EntryEnd, EntryStart } from "../journal/entry.ts";
import { Excerpt, gapLine } from "../journal/excerpt.ts";
import type { ConsoleWriter } from "./console-writer.ts";
import type { Wording } from "./wording.ts";

/** The console shows this much of a run as it comes, and then only its last bytes. */
const HEAD_BYTES = 1024 * 1024;
const TAIL_BYTES = 8 * 1024;
/** Once this much of all runs' output waits for the screen, one that waits with more than a little keeps only its tail. */
const MOST_WAITING_BYTES = 32 * 1024 * 1024;
const LITTLE_BYTES = 4 * 1024;

/** What the blocks of one console share. */
export interface BlockParts {
  writer: ConsoleWriter;
  wording: Wording;
  /** Whether the run's own colours pass. */
  colours: boolean;
  waitingBytes: number;
}

/** What one run has yet to put on the screen: its banner, its output and how it ended. */
export class Block {
  /** When it last had something new, and when it joined the queue. */
  activeAt = performance.now();
  queuedAt = this.activeAt;
  readonly excerpt: Excerpt;
  ending: EntryEnd | undefined;
  readonly #parts: BlockParts;
  readonly #name: Pick<EntryStart, "n">;
  readonly #reminder: string;
  #banner: string | undefined;
  #toldOfCut = false;
  /** Other lines have come since its last one. */
  #parted = false;

  constructor(parts: BlockParts, entry: EntryStart, secrets: readonly string[]) {
    const { wording, colours } = parts;
    this.#parts = parts;
    this.#name = { n: entry.n };
    this.#reminder = wording.reminder(entry);
    this.#banner = wording.banner(entry);
    if (entry.terminal) this.#banner += wording.aside(entry, "runs on a terminal");
    this.excerpt = new Excerpt(HEAD_BYTES + TAIL_BYTES, secrets, { tailBytes: TAIL_BYTES, colours });
  }

  /** Whether `show` has anything to do. */
  get ready(): boolean {
    const cut = this.excerpt.overflowed && !this.#toldOfCut;
    return this.#banner !== undefined || this.excerpt.waitingBytes > 0 || cut || this.ending !== undefined;
  }

  output(chunk: Buffer, onScreen: boolean): void {
    const before = this.excerpt.waitingBytes;
    const isFull = this.#parts.waitingBytes + chunk.length > MOST_WAITING_BYTES;
    if (isFull && !onScreen && before + chunk.length > LITTLE_BYTES) this.excerpt.endHead();
    this.excerpt.push(chunk);
    this.#parts.waitingBytes += this.excerpt.waitingBytes - before;
    if (this.excerpt.waitingBytes > before) this.activeAt = performance.now();
  }

  /** Prints its next piece. Returns whether that was its last. */
  show(): boolean {
    const { writer, wording } = this.#parts;
    const before = this.excerpt.waitingBytes;
    if (this.#banner !== undefined) writer.line(this.#banner);
    else if (before > 0) this.#print(this.excerpt.take());
    else if (this.ending) {
      const { omittedBytes, text } = this.excerpt.rest();
      if (omittedBytes > 0) this.#line(gapLine(omittedBytes));
      this.#print(text);
      writer.line(wording.ending(this.#name, this.ending, this.#parted ? this.#reminder : undefined));
      return true;
    } else {
      this.#line(wording.aside(this.#name, "prints a lot: its last lines follow when it ends"));
      this.#toldOfCut = true;
    }
    this.#parts.waitingBytes -= before - this.excerpt.waitingBytes;
    this.#banner = undefined;
    return false;
  }

  /** Leaves the screen to others, before its end. */
  stepAside(): void {
    if (this.#banner !== undefined || this.#parted) return;
    this.#parts.writer.line(this.#parts.wording.aside(this.#name, "is still running"));
    this.#parted = true;
  }

  /** Something else has been on the screen. */
  part(): void {
    this.#parted = this.#banner === undefined;
  }

  #line(text: string): void {
    this.#resume();
    this.#parts.writer.line(text);
  }

  #print(text: string): void {
    if (text === "") return;
    this.#resume();
    this.#parts.writer.write(text);
  }

  #resume(): void {
    if (this.#parted) this.#parts.writer.line(this.#parts.wording.aside(this.#name, `continues: ${this.#reminder}`));
    this.#parted = false;
  }
}
