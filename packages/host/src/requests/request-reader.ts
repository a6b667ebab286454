import { PosternError, type Request, requestFile } from "@postern/protocol";
import type { Limits } from "@postern/settings";
import { type Folder, isPlain } from "@postern/system";
import { type Refusal, readRequest } from "./read-request.ts";
import { RequestVersions } from "./request-versions.ts";
import { Settling } from "./settling.ts";

/** Reads requests, and holds back a verdict on those that may still be being written. */
export class RequestReader {
  /** A waiting request could not be read at its turn, and must be asked for again. */
  faulted = false;
  readonly versions: RequestVersions;
  readonly #folder: Folder;
  readonly #limits: Limits;
  readonly #unfinished = new Map<number, { settling: Settling; size: number }>();

  constructor(folder: Folder, limits: Limits) {
    this.#folder = folder;
    this.#limits = limits;
    this.versions = new RequestVersions(folder);
  }

  /** The numbers to ask about again. */
  get unfinished(): number[] {
    return [...this.#unfinished.keys()];
  }

  isAnswered(n: number): boolean {
    return isPlain(this.#folder.stat(requestFile(n, "exit")));
  }

  /** What a request that has waited holds now. Undefined when the share cannot be read just now. */
  takeAgain(n: number): Request | Refusal | undefined {
    this.faulted = false;
    try {
      return this.take(n, true) ?? { reason: new PosternError("aborted", "the request was removed while it waited") };
    } catch {
      this.faulted = true;
      return undefined;
    }
  }

  /** Undefined when there is nothing to act on yet. With `now`, an unfinished file is refused at once. */
  take(n: number, now = false): Request | Refusal | undefined {
    const name = requestFile(n, "json");
    const known = this.#unfinished.get(n);
    const time = performance.now();
    if (known) {
      this.#folder.refresh(name);
      const stats = this.#folder.stat(name);
      const same = isPlain(stats) && stats?.size === known.size;
      if (same && !now && !known.settling.settled(known.size, time)) return undefined;
    }
    const read = readRequest(this.#folder, n, this.#limits);
    if (read) this.versions.note(n);
    this.#unfinished.delete(n);
    if (!read || !("reason" in read) || read.unfinishedAt === undefined || now) return read;
    const settling = known?.settling ?? new Settling(time);
    if (settling.settled(read.unfinishedAt, time) || this.#unfinished.size > this.#limits.waitingRequests) return read;
    this.#unfinished.set(n, { settling, size: read.unfinishedAt });
    return undefined;
  }
}
