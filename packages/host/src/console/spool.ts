import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { debugFailure } from "@postern/protocol";
import { writeAll } from "@postern/system";

const MOST_FILES = 256;
const READ_BYTES = 32 * 1024;

/** Hands out files for waiting output. They have no names, so they go with the watcher, however it ends. */
export class SpoolFiles {
  readonly #folder: string;
  #open = 0;

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** Undefined when too many are in use. */
  open(): number | undefined {
    if (this.#open === MOST_FILES) return undefined;
    const path = join(this.#folder, `.spool-${randomUUID()}`);
    const fd = openSync(path, "wx+", 0o600);
    this.#open++;
    unlinkSync(path);
    return fd;
  }

  close(fd: number): void {
    this.#open--;
    closeSync(fd);
  }
}

/** One run's output that waits for the screen: a little in memory, and the rest on disk. */
export class Spool {
  readonly #files: SpoolFiles;
  #chunks: Buffer[] = [];
  #chunkBytes = 0;
  #file: { fd: number; read: number; written: number } | undefined;

  constructor(files: SpoolFiles) {
    this.#files = files;
  }

  get empty(): boolean {
    return this.#chunkBytes === 0 && !this.#file;
  }

  /** Returns false when the chunk could not be kept. */
  push(chunk: Buffer, memoryBytes: number): boolean {
    if (!this.#file && this.#chunkBytes + chunk.length <= memoryBytes) {
      this.#chunks.push(Buffer.from(chunk));
      this.#chunkBytes += chunk.length;
      return true;
    }
    try {
      const fd = this.#file?.fd ?? this.#files.open();
      if (fd === undefined) return false;
      this.#file ??= { fd, read: 0, written: 0 };
      writeAll(fd, chunk);
      this.#file.written += chunk.length;
      return true;
    } catch (error) {
      debugFailure("keeping output for the console")(error);
      return false;
    }
  }

  /** The oldest bytes. */
  take(): Buffer {
    const file = this.#file;
    if (this.#chunkBytes > 0 || !file) {
      const bytes = Buffer.concat(this.#chunks);
      this.#chunks = [];
      this.#chunkBytes = 0;
      return bytes;
    }
    const bytes = Buffer.allocUnsafe(Math.min(READ_BYTES, file.written - file.read));
    let length = 0;
    try {
      length = readSync(file.fd, bytes, 0, bytes.length, file.read);
    } catch (error) {
      // The rest is given up below, and the journal has its own copy.
      debugFailure("reading output for the console")(error);
    }
    file.read += length;
    if (length === 0 || file.read === file.written) this.close();
    return bytes.subarray(0, length);
  }

  close(): void {
    if (this.#file) this.#files.close(this.#file.fd);
    this.#file = undefined;
  }
}
