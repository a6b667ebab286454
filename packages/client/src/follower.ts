import { PosternError, type Result, requestFile, type Stream, steadyMs } from "@postern/protocol";
import { type Folder, isShareFault, Tail } from "@postern/system";

const CHUNK_BYTES = 1024 * 1024;
/** How long a share may show `.exit` without the rest. */
const LAG_MS = 10_000;

/** Takes output in order. The next chunk waits on disk until the returned promise settles. */
export interface OutputSink {
  (chunk: Buffer, stream: Stream): unknown;
  /** While set, it has no use for a chunk after that, so one buffer serves for all. */
  borrows?: boolean;
}

/** Which part of a request's output to read. */
export interface Extent {
  /** Where to begin in each stream. Default: at its start. */
  from?: Partial<Record<Stream, number>> | undefined;
  /** The request's `keepBytes`. A reader that is further behind than this skips ahead. */
  keepBytes?: number | undefined;
  onSkip?(bytes: number, stream: Stream): void;
}

/** Undefined until the mailbox shows all of it. */
export function readResult(folder: Folder, n: number): Result | undefined {
  try {
    const result = JSON.parse(folder.readText(requestFile(n, "result")) ?? "");
    return [result?.exit, result?.outBytes, result?.errBytes].every(Number.isSafeInteger) ? result : undefined;
  } catch (error) {
    if (error instanceof SyntaxError || isShareFault(error)) return undefined;
    throw error;
  }
}

/** Reads one request's output and result as they appear. */
export class Follower {
  readonly n: number;
  readonly #folder: Folder;
  readonly #tails: [Stream, Tail][];
  readonly #extent: Extent;
  #wake: (() => void) | undefined;
  #failure: unknown;
  #exited = false;
  #lagSince = 0;

  constructor(folder: Folder, n: number, extent: Extent = {}) {
    this.#folder = folder;
    this.#extent = extent;
    this.n = n;
    this.#tails = [
      ["stdout", new Tail(folder, requestFile(n, "out"))],
      ["stderr", new Tail(folder, requestFile(n, "err"))],
    ];
    for (const [stream, tail] of this.#tails) tail.offset = extent.from?.[stream] ?? 0;
  }

  /** Whether the watcher has answered, although output may be left to read. */
  get exited(): boolean {
    this.#exited ||= this.#folder.stat(requestFile(this.n, "exit")) !== undefined;
    return this.#exited;
  }

  wake(): void {
    this.#wake?.();
    this.#wake = undefined;
  }

  /** Wakes the reader if there is anything for it. Returns whether there was. */
  look(blind: boolean): boolean {
    if (!this.#wake) return false;
    if (blind) for (const [, tail] of this.#tails) tail.refresh();
    const news = this.exited || this.#tails.some(([, tail]) => tail.behind);
    if (news) this.wake();
    return news;
  }

  /** Makes `read` reject, after it has passed on the output so far. */
  fail(reason: unknown): void {
    this.#failure ??= reason;
    this.wake();
  }

  /** Resolves once every counted byte has gone through `sink`. */
  async read(sink: OutputSink): Promise<Result> {
    const lent = sink.borrows ? Buffer.allocUnsafeSlow(CHUNK_BYTES) : undefined;
    for (let result: Result | undefined; ; ) {
      if (!result && this.exited) result = readResult(this.#folder, this.n);
      let any = false;
      for (const [stream, tail] of this.#tails) {
        const total = result?.[stream === "stdout" ? "outBytes" : "errBytes"] ?? Number.POSITIVE_INFINITY;
        const into = sink.borrows ? lent : undefined;
        const chunk = tail.offset < total ? tail.read(Math.min(CHUNK_BYTES, total - tail.offset), into) : undefined;
        if (!chunk) continue;
        any = true;
        if (!this.#skipHole(tail, chunk, stream)) await sink(chunk, stream);
      }
      const [out, err] = this.#tails.map(([, tail]) => tail.offset) as [number, number];
      if (result && out >= result.outBytes && err >= result.errBytes) return result;
      if (any) {
        this.#lagSince = 0;
        // Timers must get their turn while a large backlog is read, or the lease would lapse.
        await new Promise(setImmediate);
      } else await this.#pause();
    }
  }

  /** Judged after the read, by the size of the very file that was read, since the hole grows meanwhile. */
  #skipHole(tail: Tail, chunk: Buffer, stream: Stream): boolean {
    const { keepBytes = Number.POSITIVE_INFINITY, onSkip } = this.#extent;
    const began = tail.offset - chunk.length;
    if (tail.size - began <= keepBytes) return false;
    // Well clear of the hole, or a busy writer would push it past this reader again at once.
    tail.offset = tail.size - Math.floor(keepBytes / 2);
    onSkip?.(tail.offset - began, stream);
    return true;
  }

  #pause(): Promise<void> {
    if (this.#failure) throw this.#failure;
    if (this.#exited) this.#lagSince ||= steadyMs();
    if (this.#lagSince && steadyMs() - this.#lagSince > LAG_MS) {
      throw new PosternError("interrupted", `request ${this.n} has ended, but its output or result was removed`);
    }
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }
}
