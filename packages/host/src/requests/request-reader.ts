import type { Stats } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import {
  asPosternError,
  DocumentError,
  debugFailure,
  PosternError,
  parseDocument,
  parseRequest,
  type Request,
  requestFile,
} from "@postern/protocol";
import type { Limits } from "@postern/settings";
import { type Folder, IrregularFile, isPlain, isShareFault } from "@postern/system";
import type { Summary } from "../journal/summary.ts";

export interface Refusal {
  reason: PosternError;
  /** What could still be made out. */
  known?: Pick<Summary, "whoami" | "last">;
  /** The file's size, when the fault may only be that it is still being written. */
  unfinishedAt?: number;
}

function salvage(document: unknown): NonNullable<Refusal["known"]> {
  const { whoami, last } = Object(document);
  return { whoami: typeof whoami === "string" ? whoami.slice(0, 200) : undefined, last: last === true };
}

/** What `req-N.json` holds now; undefined when it is not there. Throws only a fault of the share. */
function readRequest(folder: Folder, n: number, limits: Limits): Request | Refusal | undefined {
  const name = requestFile(n, "json");
  let size = 0;
  let document: unknown;
  try {
    const found = folder.read(name, limits.requestBytes);
    if (!found) return undefined;
    size = found.size;
    if (size > limits.requestBytes) {
      const message = `${name} is larger than limits.requestBytes (${limits.requestBytes}): pass large data on stdin`;
      throw new PosternError("invalid_request", message);
    }
    document = parseDocument(found.bytes, limits.requestDepth);
    return parseRequest(document);
  } catch (error) {
    if (isShareFault(error)) throw error;
    if (error instanceof DocumentError) {
      const limit = error.message.startsWith("nests") ? " (limits.requestDepth): flatten it" : "";
      const reason = new PosternError("invalid_request", `${name} ${error.message}${limit}`);
      return { reason, ...(error.unfinished && { unfinishedAt: size }) };
    }
    // Publishing with link() leaves two names for a moment.
    if (error instanceof IrregularFile && error.hardLinked) return { reason: error, unfinishedAt: 1 };
    return { reason: asPosternError(error, "invalid_request"), known: salvage(document) };
  }
}

/** The request that `req-N.json` holds now, if it holds one. */
export function validRequest(folder: Folder, n: number, limits: Limits): Request | undefined {
  const read = readRequest(folder, n, limits);
  return read && "reason" in read ? undefined : read;
}

/**
 * Gives the test of whether a launcher has put another request at the name of one that was just read, and now runs.
 * After the answer no test is needed, since the name is then a folder.
 */
export function watchForReplacement(folder: Folder, n: number, request: Request, limits: Limits): () => boolean {
  function look<T>(read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      return debugFailure("looking at a running request")(error);
    }
  }
  const stat = () => look(() => folder.stat(requestFile(n, "json")));
  function differs(before: Stats, now: Stats): boolean {
    const [otherFile, otherTime] = [now.ino !== before.ino, now.mtimeMs !== before.mtimeMs];
    if (otherFile && otherTime) return true;
    if (!otherFile && !otherTime && now.size === before.size) return false;
    // A wrong yes would run it twice, and one sign is not enough: some shares renumber inodes, or date a file late.
    return !isDeepStrictEqual(look(() => readRequest(folder, n, limits)) ?? request, request);
  }
  const before = stat();
  let replaced = false;
  return () => {
    const now = stat();
    if (before && now && isPlain(now)) replaced ||= differs(before, now);
    return replaced;
  };
}

/** A file that may still be being written in place: its size, and when that and the file were first seen. */
interface Unfinished {
  size: number;
  changedAt: number;
  since: number;
}

/** It has had its time once it has stayed the same for a while, or has kept changing for too long. */
function hasSettled({ size, changedAt, since }: Unfinished, now: number): boolean {
  // A shell's redirection leaves the file empty while the program that fills it starts.
  const patienceMs = size === 0 ? 5000 : 1500;
  return now - changedAt >= patienceMs || now - since >= 10_000;
}

/** Reads requests, and holds back a verdict on those that may still be being written. */
export class RequestReader {
  /** A waiting request could not be read at its turn, and must be asked for again. */
  faulted = false;
  readonly #folder: Folder;
  readonly #limits: Limits;
  readonly #unfinished = new Map<number, Unfinished>();

  constructor(folder: Folder, limits: Limits) {
    this.#folder = folder;
    this.#limits = limits;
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
    } catch (error) {
      debugFailure("reading a waiting request")(error);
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
      if (same && !now && !hasSettled(known, time)) return undefined;
    }
    const read = readRequest(this.#folder, n, this.#limits);
    this.#unfinished.delete(n);
    if (!read || !("reason" in read) || read.unfinishedAt === undefined || now) return read;
    const size = read.unfinishedAt;
    const seen = { size, changedAt: known?.size === size ? known.changedAt : time, since: known?.since ?? time };
    if (hasSettled(seen, time) || this.#unfinished.size > this.#limits.waitingRequests) return read;
    this.#unfinished.set(n, seen);
    return undefined;
  }
}
