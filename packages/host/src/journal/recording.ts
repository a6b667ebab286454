import { closeSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { StringDecoder } from "node:string_decoder";
import { jsonLine, shellLine, type TerminalSize } from "@postern/protocol";
import { Masker, makeOwnFolder, shareOwner, writeAll } from "@postern/system";
import type { EntryStart } from "./entry.ts";

/** Events wait this long in memory, so that no keystroke's echo waits for the disk. */
const FLUSH_AFTER_MS = 200;
const FLUSH_AT_BYTES = 64 * 1024;
const CUT_SHORT = "\x18\x1b[0m\r\n[the recording ends here, at journal.recordingBytes]\r\n";

export interface RecordingParts {
  file: string;
  entry: EntryStart;
  size: TerminalSize;
  mostBytes: number;
  secrets: readonly string[];
  onError(error: unknown): void;
}

/** What an interactive run showed, and when, as asciicast v2. What was typed is left out: it may be a password. */
export class Recording {
  bytes = 0;
  readonly #parts: RecordingParts;
  readonly #start = performance.now();
  readonly #decoder = new StringDecoder();
  readonly #masker: Masker;
  #header: string;
  #pending = "";
  #timer: NodeJS.Timeout | undefined;
  #fd: number | undefined;
  #stopped = false;

  constructor(parts: RecordingParts) {
    const { size, entry } = parts;
    this.#parts = parts;
    this.#masker = new Masker(parts.secrets);
    const timestamp = Math.floor(Date.parse(entry.time) / 1000);
    const about = { timestamp, command: shellLine(entry.exec), title: entry.whoami || undefined };
    this.#header = jsonLine({ version: 2, width: size.cols, height: size.rows, ...about });
  }

  output(chunk: Buffer): void {
    if (!this.#stopped) this.#event("o", this.#masker.push(this.#decoder.write(chunk)));
  }

  resize({ cols, rows }: TerminalSize): void {
    this.#event("r", `${cols}x${rows}`);
  }

  end(): void {
    this.#event("o", this.#masker.push(this.#decoder.end(), true));
    this.#stopped = true;
    this.#flush();
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #event(code: "o" | "r", data: string): void {
    if (this.#stopped || data === "") return;
    const seconds = Math.round((performance.now() - this.#start) * 1000) / 1e6;
    const line = jsonLine([seconds, code, data]);
    const bytes = Buffer.byteLength(line);
    this.#stopped = this.bytes + bytes > this.#parts.mostBytes;
    if (!this.#stopped) this.bytes += bytes;
    this.#pending += this.#stopped ? jsonLine([seconds, "o", CUT_SHORT]) : line;
    if (this.#pending.length >= FLUSH_AT_BYTES) this.#flush();
    else this.#timer ??= setTimeout(() => this.#flush(), FLUSH_AFTER_MS);
  }

  #flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#pending === "") return;
    const text = this.#header + this.#pending;
    this.#header = this.#pending = "";
    try {
      if (this.#fd === undefined) {
        makeOwnFolder(dirname(this.#parts.file));
        this.#fd = openSync(this.#parts.file, "w", 0o600);
        shareOwner(this.#parts.file);
      }
      writeAll(this.#fd, Buffer.from(text));
    } catch (error) {
      this.#stopped = true;
      this.#parts.onError(error);
    }
  }
}
