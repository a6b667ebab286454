import { partsOf } from "../journal/layout.ts";
import { LineReader } from "./line-reader.ts";

/** Reads a transcript's parts and then the transcript, each line once, while a watcher splits it and removes parts. */
export class TranscriptReader {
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
      this.close();
    }
  }

  close(): void {
    this.#reader?.close();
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
      newest?.close();
      this.#readUpTo = part.stamp;
      const reader = LineReader.open(part.path);
      if (reader) return reader;
    }
  }
}
