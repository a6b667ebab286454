import * as fs from "node:fs";
import { dirname } from "node:path";
import { debugFailure, jsonLine } from "@postern/protocol";
import { makeOwnFolder, shareOwner, writeAll } from "@postern/system";
import type { Entry } from "./entry.ts";
import { nextPartFile } from "./layout.ts";
import { NumberSet } from "./number-set.ts";
import { TranscriptReader } from "./readers.ts";

const LF = 0x0a;
const BLOCK_BYTES = 1024 * 1024;
const LINE_START = /^\{"version":\d+,"n":(\d+),(?:"time":"([^"]*)")?/;
const LINE_START_BYTES = 80;

function syncFolder(path: string): void {
  const fd = fs.openSync(path, "r");
  try {
    fs.fsyncSync(fd);
  } catch (error) {
    // Not every filesystem can, and the entries are synced either way.
    debugFailure("syncing the journal's folder")(error);
  } finally {
    fs.closeSync(fd);
  }
}

/** Takes off a last line that a crash or a full disk left unfinished. Its request had no answer from that write. */
function dropTornLine(fd: number): void {
  const { size } = fs.fstatSync(fd);
  let whole = 0;
  for (let end = size; end > 0 && whole === 0; end -= BLOCK_BYTES) {
    const block = Buffer.allocUnsafe(Math.min(end, BLOCK_BYTES));
    const lineEnd = block.subarray(0, fs.readSync(fd, block, 0, block.length, end - block.length)).lastIndexOf(LF);
    if (lineEnd >= 0) whole = end - block.length + lineEnd + 1;
  }
  if (whole < size) fs.ftruncateSync(fd, whole);
}

/** Each entry's number and time, which are read without parsing the rest. */
function* entriesIn(transcript: string): Generator<{ n: number; time: string | undefined }> {
  using reader = new TranscriptReader(transcript);
  for (const line of reader.lines(false)) {
    const [, n, time] = LINE_START.exec(line.toString("latin1", 0, LINE_START_BYTES)) ?? [];
    if (n) yield { n: Number(n), time };
  }
}

/** One session's transcript. An entry costs one write, and a sync serves all that came before it. */
export class JournalFile {
  readonly path: string;
  #fd: number | undefined;
  #nameIsDurable = false;
  #unsynced = false;
  #earlier: NumberSet | undefined;

  constructor(path: string) {
    this.path = path;
  }

  /** Creates the file if it is missing, also when it was removed while open. */
  open(): number {
    if (this.#fd !== undefined && fs.fstatSync(this.#fd).nlink > 0) return this.#fd;
    this.close();
    makeOwnFolder(dirname(this.path));
    this.#fd = fs.openSync(this.path, "a+", 0o600);
    shareOwner(this.path);
    this.#nameIsDurable = false;
    dropTornLine(this.#fd);
    return this.#fd;
  }

  /** Whether an earlier watcher wrote this request's entry. The first call reads the whole transcript. */
  had(n: number, time: string): boolean {
    if (!this.#earlier) {
      const numbers = new NumberSet();
      for (const entry of entriesIn(this.path)) numbers.add(entry.n);
      this.#earlier = numbers;
    }
    if (!this.#earlier.has(n)) return false;
    // The number may have been an earlier request's.
    for (const entry of entriesIn(this.path)) if (entry.n === n && entry.time === time) return true;
    return false;
  }

  /** Once the file has this many bytes it becomes a part, and an empty one takes its place. */
  splitAt(bytes: number): void {
    if (this.#fd === undefined || fs.fstatSync(this.#fd).size < bytes) return;
    this.sync();
    const part = nextPartFile(this.path);
    makeOwnFolder(dirname(part));
    fs.renameSync(this.path, part);
    this.close();
    this.open();
    syncFolder(dirname(part));
  }

  /** Returns the entry's size. */
  append(entry: Entry): number {
    const line = Buffer.from(jsonLine(entry));
    try {
      writeAll(this.open(), line);
    } catch (error) {
      // Opening it again takes off what was written of this line.
      this.close();
      throw error;
    }
    this.#unsynced = true;
    return line.length;
  }

  sync(): void {
    if (!this.#unsynced) return;
    this.#unsynced = false;
    fs.fdatasyncSync(this.#fd ?? this.open());
    if (!this.#nameIsDurable) syncFolder(dirname(this.path));
    this.#nameIsDurable = true;
  }

  close(): void {
    const fd = this.#fd;
    this.#fd = undefined;
    if (fd !== undefined) fs.closeSync(fd);
  }
}
