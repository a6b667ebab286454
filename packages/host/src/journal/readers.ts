import { closeSync, fstatSync, openSync, readSync, statSync } from "node:fs";
import { codeOf, PosternError, quote } from "@postern/protocol";
import { gapLine } from "./excerpt.ts";
import { partsOf } from "./layout.ts";

const LF = 0x0a;
const BACKSLASH = 0x5c;
/** Longer than any line that a watcher writes. Of a longer one, only the two ends are read. */
const LINE_BYTES = 1024 * 1024;
const READ_BYTES = 256 * 1024;
const END_BYTES = 256 * 1024;

export const unreadable = (path: string, error: unknown): PosternError =>
  new PosternError("invalid_config", `${quote(path)} cannot be read (${codeOf(error)}): check its path and its owner`);

/** Reads a file's lines through one buffer, however long they are. It can be asked again when the file has grown. */
export class LineReader implements Disposable {
  readonly #fd: number;
  readonly #buffer = Buffer.allocUnsafeSlow(LINE_BYTES);
  /** Where the first line that has not been given out starts. */
  #offset = 0;

  private constructor(fd: number) {
    this.#fd = fd;
  }

  /** Undefined when the file is not there: retention can remove one at any moment. */
  static open(file: string): LineReader | undefined {
    try {
      return new LineReader(openSync(file, "r"));
    } catch (error) {
      if (codeOf(error) === "ENOENT") return undefined;
      throw unreadable(file, error);
    }
  }

  /** Whether this path leads to the file that is being read. */
  isAt(path: string): boolean {
    const there = statSync(path, { bigint: true, throwIfNoEntry: false });
    return there?.ino === fstatSync(this.#fd, { bigint: true }).ino;
  }

  /** Each whole line from here on, valid until the next. With `toTheEnd`, a last one that lacks its newline too. */
  *lines(toTheEnd: boolean): Generator<Buffer> {
    // A torn line is read afresh each time, since the next watcher writes over it.
    if (fstatSync(this.#fd).size < this.#offset) this.#offset = 0;
    for (let held = 0; ; ) {
      const read = readSync(this.#fd, this.#buffer, held, Math.min(READ_BYTES, LINE_BYTES - held), this.#offset + held);
      const block = this.#buffer.subarray(0, held + read);
      let start = 0;
      for (let end = block.indexOf(LF, held); end >= 0; end = block.indexOf(LF, start)) {
        this.#offset += end + 1 - start;
        yield block.subarray(start, end);
        start = end + 1;
      }
      held = start === 0 ? block.length : block.copy(this.#buffer, 0, start);
      if (held === LINE_BYTES) {
        const line = this.#shortened(toTheEnd);
        if (!line) return;
        yield line;
        held = 0;
      } else if (read === 0) {
        if (toTheEnd && held > 0) yield block.subarray(0, held);
        return;
      }
    }
  }

  [Symbol.dispose](): void {
    closeSync(this.#fd);
  }

  /** Joins the ends of an overlong line. That is valid JSON when one string made it long, as an output does. */
  #shortened(toTheEnd: boolean): Buffer | undefined {
    const scratch = this.#buffer.subarray(END_BYTES, END_BYTES + READ_BYTES);
    let end = this.#offset + LINE_BYTES;
    let whole = false;
    for (let read = 1; read > 0 && !whole; ) {
      read = readSync(this.#fd, scratch, 0, scratch.length, end);
      const found = scratch.subarray(0, read).indexOf(LF);
      whole = found >= 0;
      end += whole ? found : read;
    }
    if (!whole && !toTheEnd) return undefined;
    const tail = Buffer.allocUnsafe(END_BYTES);
    readSync(this.#fd, tail, 0, END_BYTES, end - END_BYTES);

    // Neither cut may fall within an escape such as \u001b.
    let headEnd = this.#buffer.lastIndexOf(BACKSLASH, END_BYTES - 1);
    if (headEnd < END_BYTES - 6) headEnd = END_BYTES;
    while (this.#buffer[headEnd - 1] === BACKSLASH) headEnd--;
    const tailStart = tail.findIndex((byte) => byte !== BACKSLASH) + 1;
    const omitted = end - this.#offset - headEnd - (END_BYTES - tailStart);
    this.#offset = whole ? end + 1 : end;
    const gap = Buffer.from(JSON.stringify(`\n${gapLine(omitted)}`).slice(1, -1));
    return Buffer.concat([this.#buffer.subarray(0, headEnd), gap, tail.subarray(tailStart)]);
  }
}

/** Reads a transcript's parts and then the transcript, each line once, while a watcher splits it and removes parts. */
export class TranscriptReader implements Disposable {
  readonly #file: string;
  #reader: LineReader | undefined;
  /** The stamp of the last part that has been read. */
  #readUpTo = -1;

  constructor(file: string) {
    this.#file = file;
  }

  /** As `LineReader.lines`. */
  *lines(toTheEnd: boolean): Generator<Buffer> {
    for (;;) {
      this.#reader ??= this.#openNext();
      const reader = this.#reader;
      if (!reader) return;
      // Asked first, since a file that has been set aside grows no more.
      const complete = !reader.isAt(this.#file);
      yield* reader.lines(toTheEnd || complete);
      if (!complete) return;
      this.#readUpTo = this.#unread().find(({ path }) => reader.isAt(path))?.stamp ?? this.#readUpTo;
      this[Symbol.dispose]();
    }
  }

  [Symbol.dispose](): void {
    this.#reader?.[Symbol.dispose]();
    this.#reader = undefined;
  }

  #unread() {
    return partsOf(this.#file).filter(({ stamp }) => stamp > this.#readUpTo);
  }

  #openNext(): LineReader | undefined {
    for (;;) {
      // Opened before the parts are listed, so that a split in between hides nothing.
      const newest = LineReader.open(this.#file);
      const [part] = this.#unread();
      if (!part) return newest;
      newest?.[Symbol.dispose]();
      this.#readUpTo = part.stamp;
      const reader = LineReader.open(part.path);
      if (reader) return reader;
    }
  }
}
