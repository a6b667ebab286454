import { closeSync, fstatSync } from "node:fs";
import { codeOf, debugFailure, messageOf, PosternError, requestFile, type Stream } from "@postern/protocol";
import { type Folder, isPlain, writeAll } from "@postern/system";

/** How much more may be written, and the refusal once that is nothing. */
export interface Allowance {
  left: number;
  exceeded(): PosternError;
  /** Called before `exceeded`, for an allowance that may have room again. */
  recount?(): void;
}

const PARTS = { stdout: "out", stderr: "err" } as const;

function writeFailure(name: string, error: unknown): PosternError {
  const full = ["ENOSPC", "EDQUOT", "EFBIG"].includes(codeOf(error) ?? "");
  const fault = full ? "the mailbox's disk is full: free some space" : `${codeOf(error)}: check the mailbox`;
  return new PosternError("output_limit", `${name} could not be written, because ${fault}`);
}

/** A request's `.out` and `.err`. Writes are synchronous, so nothing trails the answer. */
export class Outbox {
  readonly bytes = { stdout: 0, stderr: 0 };
  /** With this, each file's start is dropped whenever it stores twice as much. */
  keepBytes: number | undefined;
  readonly #dropped = { stdout: 0, stderr: 0 };
  readonly #fds: Partial<Record<Stream, number>> = {};
  readonly #folder: Folder;
  readonly #n: number;

  constructor(folder: Folder, n: number) {
    this.#folder = folder;
    this.#n = n;
  }

  get storedBytes(): number {
    return this.bytes.stdout + this.bytes.stderr - this.#dropped.stdout - this.#dropped.stderr;
  }

  /** Creating `.out` is the claim that other watchers can see. Throws when one of them has made it. */
  open(): void {
    const name = this.#name("stdout");
    try {
      const planted = this.#folder.stat(name);
      if (planted && !isPlain(planted)) this.#folder.remove(name);
      this.#fds.stdout = this.#folder.create(name);
      this.#folder.remove(this.#name("stderr"));
    } catch (error) {
      if (codeOf(error) !== "EEXIST") throw writeFailure(name, error);
      this.adopt();
      throw new PosternError("interrupted", `${name} exists, so another watcher may have run this: use a new number`);
    }
  }

  /** Counts the output that an earlier watcher left, without writing to it. */
  adopt(): void {
    for (const stream of ["stdout", "stderr"] as const) {
      const stats = this.#folder.stat(this.#name(stream));
      this.bytes[stream] = stats && isPlain(stats) ? stats.size : 0;
    }
  }

  /** Carries on where an earlier watcher left the files. Throws `interrupted` when they are no longer plain files. */
  reopen(): void {
    try {
      for (const stream of ["stdout", "stderr"] as const) {
        const fd = this.#folder.reopen(this.#name(stream));
        if (fd === undefined) continue;
        this.#fds[stream] = fd;
        const { size, blocks } = fstatSync(fd);
        this.bytes[stream] = size;
        // A start that was dropped is a hole.
        this.#dropped[stream] = Math.max(0, size - blocks * 512);
      }
      this.#fds.stdout ??= this.#folder.create(this.#name("stdout"));
    } catch (error) {
      throw new PosternError("interrupted", `the last watcher's output cannot be continued: ${messageOf(error)}`);
    }
  }

  /** Writes as much as is allowed and fits. Throws `output_limit` when that was not all. */
  write(chunk: Buffer, stream: Stream, allowances: Allowance[] = []): void {
    for (const allowance of allowances) if (allowance.left < chunk.length) allowance.recount?.();
    const tightest = allowances.find(({ left }) => left < chunk.length && allowances.every((a) => a.left >= left));
    const allowed = tightest ? chunk.subarray(0, Math.max(0, tightest.left)) : chunk;
    for (const allowance of allowances) allowance.left -= allowed.length;
    if (allowed.length > 0) this.#append(allowed, stream);
    if (tightest) throw tightest.exceeded();
    const freed = this.#dropStart(stream);
    for (const allowance of allowances) allowance.left += freed;
  }

  close(): void {
    for (const stream of ["stdout", "stderr"] as const) {
      try {
        if (this.#fds[stream] !== undefined) closeSync(this.#fds[stream]);
      } catch (error) {
        // A network share reports a failed write here; the launcher finds the bytes missing.
        debugFailure("closing output")(error);
      }
      delete this.#fds[stream];
    }
  }

  #append(chunk: Buffer, stream: Stream): void {
    try {
      this.#fds[stream] ??= this.#folder.recreate(this.#name(stream));
      writeAll(this.#fds[stream], chunk, this.bytes[stream]);
      this.bytes[stream] += chunk.length;
    } catch (error) {
      const fd = this.#fds[stream];
      if (fd !== undefined) this.bytes[stream] = Math.min(fstatSync(fd).size, this.bytes[stream] + chunk.length);
      throw writeFailure(this.#name(stream), error);
    }
  }

  /** Returns how many bytes that freed. */
  #dropStart(stream: Stream): number {
    const { keepBytes = Number.POSITIVE_INFINITY } = this;
    const freed = this.bytes[stream] - keepBytes - this.#dropped[stream];
    if (freed < keepBytes) return 0;
    try {
      const old = this.#fds[stream] as number;
      this.#fds[stream] = this.#folder.dropStart(
        this.#name(stream),
        this.bytes[stream] - keepBytes,
        this.bytes[stream],
      );
      closeSync(old);
    } catch (error) {
      throw writeFailure(this.#name(stream), error);
    }
    this.#dropped[stream] += freed;
    return freed;
  }

  #name(stream: Stream): string {
    return requestFile(this.#n, PARTS[stream]);
  }
}
