import * as fs from "node:fs";
import { dirname } from "node:path";
import { debugFailure, tolerate } from "@postern/protocol";
import { makeOwnFolder, parseStored, type StoredFormat, shareOwner } from "@postern/system";
import * as z from "zod/mini";

type Format = Pick<StoredFormat<unknown>, "what" | "version">;

/**
 * A file of JSON lines that only grows, after a first line with its version. The lines are not checked against a schema,
 * which would double the time to open a large one.
 */
export class LineLog<Line> {
  readonly #format: Format;
  readonly #path: string;
  #fd: number | undefined;
  /** How much of the file this has read or written. */
  #knownBytes = 0;

  constructor(format: Format, path: string) {
    this.#format = format;
    this.#path = path;
  }

  /** No other process has added to it since it was read. */
  get isCurrent(): boolean {
    return this.#size === this.#knownBytes;
  }

  /** Passes over a line that a kill or a full disk cut short. Throws `newer_format`. */
  *read(): Generator<Line> {
    const bytes = this.#size > 0 ? fs.readFileSync(this.#path) : Buffer.alloc(0);
    this.#knownBytes = bytes.length;
    for (let start = 0, end = 0; start < bytes.length; start = end + 1) {
      end = bytes.indexOf("\n", start);
      if (end < 0) end = bytes.length;
      const text = bytes.toString("utf8", start, end);
      try {
        if (start > 0) yield JSON.parse(text);
        else parseStored({ ...this.#format, schema: z.unknown() }, text, this.#path);
      } catch (error) {
        (start > 0 ? debugFailure(`reading ${this.#format.what}`) : tolerate("damaged_file"))(error);
      }
    }
  }

  /** The line break comes first, so that a line that was cut short does not spoil the next. */
  append(line: Line): void {
    this.#fd ??= this.#open(this.#path, "a");
    this.#write(this.#fd, `\n${JSON.stringify(line)}`);
  }

  rewrite(lines: Iterable<Line>): void {
    this.close();
    const draft = `${this.#path}.new`;
    try {
      this.#knownBytes = 0;
      this.#fd = this.#open(draft, "w");
      for (const line of lines) this.append(line);
      fs.renameSync(draft, this.#path);
    } finally {
      this.close();
      fs.rmSync(draft, { force: true });
    }
  }

  close(): void {
    if (this.#fd !== undefined) fs.closeSync(this.#fd);
    this.#fd = undefined;
  }

  get #size(): number {
    return fs.statSync(this.#path, { throwIfNoEntry: false })?.size ?? 0;
  }

  #write(fd: number, text: string): void {
    fs.writeFileSync(fd, text);
    this.#knownBytes += Buffer.byteLength(text);
  }

  #open(path: string, flags: string): number {
    makeOwnFolder(dirname(path));
    const fd = fs.openSync(path, flags, 0o600);
    shareOwner(path);
    if (fs.fstatSync(fd).size === 0) this.#write(fd, JSON.stringify({ version: this.#format.version }));
    return fd;
  }
}
