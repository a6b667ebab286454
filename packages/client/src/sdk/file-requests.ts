import { Readable } from "node:stream";
import * as check from "./arguments.ts";
import type { Call, CallOptions } from "./call.ts";
import { abortedBy, errorFor, failureOf } from "./errors.ts";
import { callIn, type Scope } from "./scope.ts";
import type { Content } from "./types/commands.ts";
import type { FileOptions } from "./types/files.ts";

const MAX_ANSWER_BYTES = 256 * 1024 * 1024;

/** Carries file operations to one sandbox, each as one request, and their answers back. */
export class FileRequests {
  readonly scope: Scope;
  /** The requests that closing the sandbox ends first, each with the way to do so. */
  readonly #lasting = new Map<Call, () => void>();

  constructor(scope: Scope) {
    this.scope = scope;
  }

  /** For an action whose answer is JSON, or nothing. */
  async ask<T, F extends FileOptions = FileOptions>(action: string, path: string, fields: F): Promise<T> {
    return this.parse(action, (await this.gather(action, path, fields)).toString());
  }

  parse<T>(action: string, answer: string): T {
    try {
      return answer ? JSON.parse(answer) : (undefined as T);
    } catch (cause) {
      throw errorFor("file_error", `the sandbox's answer to ${action} is not JSON: open another sandbox`, { cause });
    }
  }

  async gather<F extends FileOptions>(action: string, path: string, fields: F, most = MAX_ANSWER_BYTES) {
    const chunks: Buffer[] = [];
    let total = 0;
    const onOutput = (chunk: Buffer) => {
      total += chunk.length;
      if (total > most) throw errorFor("too_large", `the answer to ${action} is over ${most} bytes: ask for less`);
      chunks.push(chunk);
    };
    await this.#succeeded(await this.#send(action, path, fields, { onOutput }), fields.signal);
    return Buffer.concat(chunks);
  }

  /** Nothing happens until it is iterated, and leaving the loop stops it. */
  async *stream<F extends FileOptions>(action: string, path: string, fields: F): AsyncGenerator<Uint8Array> {
    const { signal } = fields;
    let wanted = () => {};
    const pieces = new Readable({ objectMode: true, highWaterMark: 1, read: () => wanted() });
    const call = await this.#send(action, path, fields, {
      onOutput: (chunk) =>
        new Promise<void>((resolve) => {
          wanted = resolve;
          if (pieces.destroyed || signal?.aborted || pieces.push(chunk)) resolve();
        }),
    });
    void call.settled().then(() => pieces.push(null));
    try {
      yield* pieces;
      await this.#succeeded(call, signal);
      // Pieces are dropped from the abort on, even if the file was all there.
      if (signal?.aborted) throw abortedBy(signal);
    } finally {
      call.stop();
      wanted();
      await call.settled();
    }
  }

  /** For an action that takes content. */
  async feed<F extends FileOptions>(action: string, path: string, fields: F, input: Content): Promise<void> {
    const call = await this.#send(action, path, fields, { input });
    this.#lasting.set(call, () => call.stop());
    await this.#succeeded(call, fields.signal);
  }

  /** For an action that goes on until it is closed. */
  async follow(action: string, path: string, fields: FileOptions, onOutput: NonNullable<CallOptions["onOutput"]>) {
    const call = await this.#send(action, path, fields, { onOutput });
    this.#lasting.set(call, () => call.close());
    return { call, succeeded: this.#succeeded(call, fields.signal) };
  }

  /** Before the sandbox is killed: writes in flight remove their drafts, and watches get their normal end. */
  async windDown(): Promise<void> {
    for (const end of this.#lasting.values()) end();
    await Promise.all([...this.#lasting.keys()].map((call) => call.settled()));
  }

  #send(action: string, path: string, { signal, ...fields }: FileOptions, options: CallOptions): Promise<Call> {
    check.filled(path, "path");
    const fileRoots = this.scope.defaults?.fileRoots;
    const roots = fileRoots?.length ? fileRoots : undefined;
    return callIn(this.scope, { op: "file", action, path, roots, ...fields }, { ...options, signal });
  }

  async #succeeded(call: Call, signal: AbortSignal | undefined): Promise<void> {
    const answer = await call.ended.finally(() => this.#lasting.delete(call));
    if (answer.exit !== 0) throw signal?.aborted ? abortedBy(signal) : failureOf(answer);
  }
}
