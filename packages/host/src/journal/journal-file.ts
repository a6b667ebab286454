import * as fs from "node:fs";
import { dirname } from "node:path";
import { debugFailure, tolerate } from "@postern/protocol";
import { writeAll } from "@postern/system";
import { makeOwnFolder, shareOwner } from "@postern/work-tree";
import { type Entry, jsonLine } from "./entry.ts";
import { nextPartFile, partsOf } from "./layout.ts";
import { NumberSet } from "./number-set.ts";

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

type OnEntry = (n: number, time: string | undefined) => void;

function scanEntries(fd: number, onEntry: OnEntry): void {
  const buffer = Buffer.allocUnsafe(BLOCK_BYTES + LINE_START_BYTES);
  let atLineStart = true;
  for (let offset = 0; ; offset += BLOCK_BYTES) {
    const block = buffer.subarray(0, fs.readSync(fd, buffer, 0, buffer.length, offset));
    if (block.length === 0) return;
    const next = (from: number) => block.indexOf(LF, from) + 1 || BLOCK_BYTES;
    for (let at = atLineStart ? 0 : next(0); at < BLOCK_BYTES; at = next(at)) {
      const [, n, time] = LINE_START.exec(block.toString("latin1", at, at + LINE_START_BYTES)) ?? [];
      if (n) onEntry(Number(n), time);
    }
    atLineStart = block[BLOCK_BYTES - 1] === LF;
  }
}

function scanPart(path: string, onEntry: OnEntry): void {
  let fd: number | undefined;
  try {
    fd = fs.openSync(path, "r");
    scanEntries(fd, onEntry);
  } catch (error) {
    // Another watcher's retention may have taken it.
    tolerate("ENOENT")(error);
  } finally {
    if (fd !== undefined) fs.closeSync(fd);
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
  had(n: number, time?: string): boolean {
    if (!this.#earlier) {
      const numbers = new NumberSet();
      this.#scan((number) => numbers.add(number));
      this.#earlier = numbers;
    }
    if (!this.#earlier.has(n) || time === undefined) return this.#earlier.has(n);
    // The number may have been an earlier request's.
    let found = false;
    this.#scan((number, at) => {
      found ||= number === n && at === time;
    });
    return found;
  }

  #scan(onEntry: OnEntry): void {
    for (const { path } of partsOf(this.path)) scanPart(path, onEntry);
    scanEntries(this.open(), onEntry);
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
