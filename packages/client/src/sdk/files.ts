import * as check from "./arguments.ts";
import { type Call, type CallOptions, failureOf } from "./call.ts";
import { abortedBy, errorFor } from "./errors.ts";
import type { Scope } from "./scope.ts";
import type { Decoded, Encoding } from "./types/commands.ts";
import type {
  FileEntry,
  FileInfo,
  FileOptions,
  Files,
  GrepMatch,
  GrepOptions,
  ReadOptions,
  ReadStreamOptions,
  SearchOptions,
  SearchResult,
  WriteOptions,
} from "./types/files.ts";

const DEFAULT_READ_BYTES = 64 * 1024 * 1024;
const MAX_ANSWER_BYTES = 256 * 1024 * 1024;

const fileChecks = { timeoutMs: check.duration, signal: check.abortSignal };
const rangeChecks = { ...fileChecks, offset: check.integer(0), length: check.integer(0) };
const readChecks = { ...rangeChecks, encoding: check.encoding, maxBytes: check.memorySize };
const searchChecks = {
  ...fileChecks,
  path: check.filled,
  ignoreCase: check.flag,
  includeIgnored: check.flag,
  limit: check.integer(1, 100_000),
};

/** The file operations of one sandbox. Each is one request. */
export class FileRequests implements Files {
  readonly #scope: Scope;
  readonly #writes = new Set<Call>();

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  async read<E extends Encoding = "utf8">(path: string, options: ReadOptions<E> = {}): Promise<Decoded<E>> {
    check.checkOptions(options, readChecks);
    const { encoding, maxBytes = DEFAULT_READ_BYTES, ...rest } = options;
    const bytes = await this.#gather("read", path, { ...rest, maxBytes }, maxBytes);
    return (encoding === "bytes" ? bytes : bytes.toString()) as Decoded<E>;
  }

  async *readStream(path: string, options: ReadStreamOptions = {}): AsyncGenerator<Uint8Array> {
    check.checkOptions(options, rangeChecks);
    const { Readable } = await import("node:stream");
    let wanted = () => {};
    const pieces = new Readable({ objectMode: true, highWaterMark: 1, read: () => wanted() });
    const call = await this.#send("read", path, options, {
      onOutput: (chunk) =>
        new Promise<void>((resolve) => {
          wanted = resolve;
          if (pieces.destroyed || options.signal?.aborted || pieces.push(chunk)) resolve();
        }),
    });
    void call.settled().then(() => pieces.push(null));
    try {
      yield* pieces;
      await this.#succeeded(call, options.signal);
      // Pieces are dropped from the abort on, even if the file was all there.
      if (options.signal?.aborted) throw abortedBy(options.signal);
    } finally {
      call.stop();
      wanted();
      await call.settled();
    }
  }

  async write(path: string, content: CallOptions["input"], options: WriteOptions = {}): Promise<void> {
    check.content(content, "content");
    check.checkOptions(options, { ...fileChecks, mode: check.integer(0, 0o777) });
    const call = await this.#send("write", path, options, { input: content });
    this.#writes.add(call);
    await this.#succeeded(call, options.signal).finally(() => this.#writes.delete(call));
  }

  async edit(path: string, oldText: string, newText: string, options: FileOptions = {}): Promise<void> {
    check.anyText(oldText, "oldText");
    check.anyText(newText, "newText");
    check.checkOptions(options, fileChecks);
    const most = this.#scope.limit("requestBytes");
    if (most && Buffer.byteLength(JSON.stringify([oldText, newText])) > most) {
      throw check.invalid("oldText and newText", `are over limits.requestBytes (${most}): write the whole file`);
    }
    await this.#gather("edit", path, { ...options, oldText, newText });
  }

  stat(path: string, options?: FileOptions): Promise<FileInfo> {
    return this.#simple("stat", path, options);
  }

  async list(path = ".", options?: FileOptions): Promise<FileEntry[]> {
    return (await this.#simple<{ entries: FileEntry[] }>("list", path, options)).entries;
  }

  makeDir(path: string, options?: FileOptions): Promise<void> {
    return this.#simple("makeDir", path, options);
  }

  remove(path: string, options?: FileOptions): Promise<void> {
    return this.#simple("remove", path, options);
  }

  async tempDir(options?: FileOptions): Promise<string> {
    return (await this.#simple<{ path: string }>("tempDir", "postern", options)).path;
  }

  async find(glob: string, options: SearchOptions = {}): Promise<SearchResult<string>> {
    check.filled(glob, "glob");
    check.checkOptions(options, searchChecks);
    const { path = ".", timeoutMs: budgetMs, ...rest } = options;
    return this.#ask("find", path, { ...rest, budgetMs, glob });
  }

  async grep(pattern: string | RegExp, options: GrepOptions = {}): Promise<SearchResult<GrepMatch>> {
    const { source, ignoreCase: byFlag } = pattern instanceof RegExp ? pattern : { source: pattern, ignoreCase: false };
    check.filled(source, "pattern");
    check.checkOptions(options, { ...searchChecks, glob: check.filled });
    const { path = ".", timeoutMs: budgetMs, ignoreCase = byFlag, ...rest } = options;
    return this.#ask("grep", path, { ...rest, budgetMs, ignoreCase, pattern: source });
  }

  /** Stops the writes in flight, so that their drafts are removed before the sandbox is killed. */
  async stopWrites(): Promise<void> {
    for (const call of this.#writes) call.stop();
    await Promise.all([...this.#writes].map((call) => call.settled()));
  }

  async #simple<T>(action: string, path: string, options: FileOptions = {}): Promise<T> {
    check.checkOptions(options, fileChecks);
    return this.#ask(action, path, options);
  }

  async #ask<T, F extends FileOptions>(action: string, path: string, fields: F): Promise<T> {
    const answer = (await this.#gather(action, path, fields)).toString();
    try {
      return answer ? JSON.parse(answer) : (undefined as T);
    } catch {
      throw errorFor("file_error", `the sandbox's answer to ${action} is not JSON: open another sandbox`);
    }
  }

  async #gather<F extends FileOptions>(action: string, path: string, fields: F, most = MAX_ANSWER_BYTES) {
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

  #send(action: string, path: string, { signal, ...fields }: FileOptions, options: CallOptions): Promise<Call> {
    check.filled(path, "path");
    this.#scope.require("file");
    return this.#scope.call({ op: "file", action, path, ...fields }, { ...options, signal });
  }

  async #succeeded(call: Call, signal: AbortSignal | undefined): Promise<void> {
    const answer = await call.ended;
    if (answer.exit !== 0) throw signal?.aborted ? abortedBy(signal) : failureOf(answer);
  }
}
