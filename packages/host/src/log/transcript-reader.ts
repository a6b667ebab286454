import { debugFailure, PosternError } from "@postern/protocol";
import { type Entry, JOURNAL_VERSION } from "../journal/entry.ts";
import { partsOf } from "../journal/layout.ts";
import { LineReader } from "./line-reader.ts";

export function parseJson(line: Buffer): unknown {
  try {
    return JSON.parse(line.toString());
  } catch (error) {
    return debugFailure("parsing a line of the journal")(error);
  }
}

const text = (value: unknown): string => (typeof value === "string" ? value : "");
const KINDS = {
  n: "number",
  durationMs: "number",
  inBytes: "number",
  outBytes: "number",
  op: "string",
  message: "string",
};
const OPTIONAL = Object.entries(KINDS);

/** Undefined for a line that is no entry. Only `exec` and `exit` must be there, and unknown fields are kept. */
export function parseEntry(line: Buffer): Entry | undefined {
  const entry = Object(parseJson(line));
  if (typeof entry.version === "number" && entry.version > JOURNAL_VERSION) {
    throw new PosternError("unsupported", `this journal has version ${entry.version}: use a newer Postern`);
  }
  if (!Array.isArray(entry.exec) || typeof entry.exit !== "number") return undefined;
  for (const name of ["time", "whoami", "dir", "output"]) entry[name] = text(entry[name]);
  for (const [name, kind] of OPTIONAL) if (name in entry && typeof entry[name] !== kind) delete entry[name];
  entry.exec = entry.exec.map((word: unknown) => (typeof word === "string" ? word : JSON.stringify(word)));
  entry.envs ??= {};
  entry.error = text(entry.error) || null;
  return entry;
}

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
