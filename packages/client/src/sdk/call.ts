import { Readable } from "node:stream";
import {
  type Control,
  debugFailure,
  type RequestInput,
  type Result,
  refusalLine,
  type Stream,
} from "@postern/protocol";
import type { Exchange } from "../exchange.ts";
import type { Launcher } from "../launcher.ts";
import { data } from "./arguments.ts";
import { abortedBy, failureOf, rethrow } from "./errors.ts";
import type { Content } from "./types/commands.ts";

/** Input up to this size is in place before the watcher looks. More is fed in pieces of this size. */
const PIECE_BYTES = 1024 * 1024;
const REFUSAL_START = refusalLine("").trimEnd();

export interface CallOptions {
  input?: Content | undefined;
  signal?: AbortSignal | undefined;
  /** Both are awaited in order. If one throws, the request is stopped. */
  onStarted?(pid: number | undefined): unknown;
  onOutput?(chunk: Buffer, stream: Stream): unknown;
  onNotice?: ((message: string) => void) | undefined;
}

export const bytesOf = (value: string | Uint8Array): Uint8Array =>
  typeof value === "string" ? Buffer.from(value) : value;

/** One request in flight: it feeds the input, passes on the output, and stops the request when the caller's side fails. */
export class Call {
  /** Whether the work began. It resolves with false when the request was refused. */
  readonly started: Promise<boolean>;
  /** The answer, once the work has ended. Rejects if it never began, or if the input or a callback threw. */
  readonly ended: Promise<Result>;
  readonly #exchange: Exchange;
  readonly #options: CallOptions;
  #setStarted: (started: boolean) => void = () => {};
  #beginning: Promise<void> | undefined;
  /** A first line on stderr that may be the watcher's refusal rather than the command's own. */
  #doubtful: Buffer | undefined;
  #failure: { error: unknown } | undefined;
  #abandonCallback = () => {};
  #releaseInput: (() => void) | undefined;
  #writing: Promise<void> = Promise.resolve();
  #over = false;

  static async start(launcher: Launcher, request: object, options: CallOptions): Promise<Call> {
    const { input, signal } = options;
    if (signal?.aborted) throw abortedBy(signal);
    const whole = typeof input === "string" || input instanceof Uint8Array ? bytesOf(input) : undefined;
    const small = whole && whole.length <= PIECE_BYTES ? whole : undefined;
    const fed = input === undefined || small ? undefined : whole ? [whole] : (input as AsyncIterable<Uint8Array>);
    // `.progress` is one more file, so it is asked for only when someone needs it.
    const progress = Boolean(fed || options.onStarted || "progress" in request);
    const complete = { ...request, ...(input !== undefined && { stdin: true }), ...(progress && { progress }) };
    const exchange = await launcher.submit(complete as RequestInput, small).catch(rethrow);
    const call = new Call(exchange, options);
    if (progress) exchange.started().then((started) => (started ? call.#begin() : undefined), call.#fail);
    if (fed) call.#feed(fed).catch(call.#fail);
    return call;
  }

  private constructor(exchange: Exchange, options: CallOptions) {
    this.#exchange = exchange;
    this.#options = options;
    this.started = new Promise((resolve) => {
      this.#setStarted = resolve;
    });
    this.ended = this.#follow();
    void this.settled();
  }

  get n(): number {
    return this.#exchange.n;
  }

  get pid(): number | undefined {
    return this.#exchange.pid;
  }

  get over(): boolean {
    return this.#over;
  }

  /** Writes keep their order, whether or not each is awaited. */
  write(chunk: Uint8Array): Promise<void> {
    return this.#inOrder(async () => {
      for (let at = 0; at < chunk.length && !this.#over; at += PIECE_BYTES) {
        await this.#exchange.write(chunk.subarray(at, at + PIECE_BYTES));
      }
    });
  }

  endInput(): Promise<void> {
    return this.#inOrder(async () => this.#exchange.endInput());
  }

  control(control: Control): void {
    try {
      this.#exchange.control(control);
    } catch (error) {
      rethrow(error);
    }
  }

  /** Asks the watcher to stop the work. `ended` says when it has. */
  stop(): void {
    this.control({ action: "abort" });
  }

  /** Stops the work as its normal end. */
  close({ keepExit = false } = {}): void {
    this.control({ action: "close", keepExit });
  }

  /** Once it has ended: the watcher's message, if one of the host's limits cut the output. */
  async cutByHost(): Promise<string | undefined> {
    const answer = await this.ended;
    return answer.error === "output_limit" ? failureOf(answer).message : undefined;
  }

  /** Waits for the end, and gives the `notices` field of a result. */
  async notices(): Promise<{ notices?: string[] }> {
    const answer = await this.settled();
    return answer?.notices ? { notices: answer.notices } : {};
  }

  /** Waits for the end, however it comes. */
  settled(): Promise<Result | undefined> {
    return this.ended.catch(debugFailure(`request ${this.n}`));
  }

  readonly #fail = (error: unknown): void => {
    if (this.#over) return;
    this.#failure ??= { error };
    this.stop();
  };

  #inOrder(step: () => Promise<void>): Promise<void> {
    this.#writing = this.#writing.then(step).catch(rethrow);
    return this.#writing;
  }

  // An input that fails gets no eof, so a half-read stream never passes for a whole one.
  async #feed(input: AsyncIterable<string | Uint8Array> | Uint8Array[]): Promise<void> {
    const source = input instanceof ReadableStream ? Readable.fromWeb(input, { objectMode: true }) : input;
    // Leaving the loop would let go of a stream that is waiting for data only at its next chunk.
    this.#releaseInput = () => (source as { destroy?(): void }).destroy?.();
    for await (const chunk of source) {
      if (this.#over) return;
      data(chunk, "each chunk of the input");
      await this.write(bytesOf(chunk));
    }
    this.#releaseInput = undefined;
    await this.endInput();
  }

  async #follow(): Promise<Result> {
    const { signal } = this.#options;
    const onAbort = () => {
      this.stop();
      this.#abandonCallback();
    };
    signal?.addEventListener("abort", onAbort);
    if (signal?.aborted) onAbort();
    try {
      const result = await this.#exchange.finish((chunk, stream) => this.#take(chunk, stream)).catch(rethrow);
      for (const notice of result.notices ?? []) this.#options.onNotice?.(notice);
      const refused =
        !this.#beginning && result.error && this.#doubtful?.toString() === refusalLine(result.message ?? "");
      if (!refused) await this.#begin();
      if (this.#failure) throw this.#failure.error;
      if (refused) throw signal?.aborted ? abortedBy(signal) : failureOf(result);
      return result;
    } finally {
      this.#over = true;
      this.#setStarted(false);
      this.#releaseInput?.();
      signal?.removeEventListener("abort", onAbort);
    }
  }

  async #take(chunk: Buffer, stream: Stream): Promise<void> {
    const first = !this.#beginning && !this.#doubtful;
    if (first && stream === "stderr" && chunk.toString("latin1", 0, REFUSAL_START.length) === REFUSAL_START) {
      this.#doubtful = chunk;
      return;
    }
    await this.#begin();
    await this.#guarded(() => this.#options.onOutput?.(chunk, stream));
  }

  #begin(): Promise<void> {
    this.#beginning ??= (async () => {
      this.#setStarted(true);
      await this.#guarded(() => this.#options.onStarted?.(this.pid));
      const held = this.#doubtful;
      if (held) await this.#guarded(() => this.#options.onOutput?.(held, "stderr"));
    })();
    return this.#beginning;
  }

  /** A callback that never returns cannot hold up a call whose signal is aborted. */
  #guarded(callback: () => unknown): Promise<void> {
    return new Promise<unknown>((resolve, reject) => {
      this.#abandonCallback = () => resolve(undefined);
      Promise.resolve(this.#failure ? undefined : callback()).then(resolve, reject);
      if (this.#options.signal?.aborted) resolve(undefined);
    }).then(() => undefined, this.#fail);
  }
}
