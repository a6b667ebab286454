import type { Launcher } from "../launcher.ts";
import * as check from "./arguments.ts";
import { bytesOf } from "./call.ts";
import { errorFor } from "./errors.ts";
import { FileRequests } from "./file-requests.ts";
import { watchFiles } from "./file-watch.ts";
import { limitOf, type Scope } from "./scope.ts";
import { fileText, MOST_CONTINUATIONS, nextCharacter } from "./text.ts";
import type { Content, Decoded, Encoding } from "./types/commands.ts";
import type {
  FileEntry,
  FileOptions,
  Files,
  FileToWrite,
  ReadOptions,
  SearchOptions,
  SearchResult,
} from "./types/files.ts";

const INLINE_BYTES = 32 * 1024;
const DEFAULT_READ_BYTES = 64 * 1024 * 1024;
/** With the longest paths, a request for this many files still fits the default `limits.requestBytes`. */
const FILES_A_REQUEST = 500;

const MOST_MATCHES = 100_000;
const SEARCH_MS = 10_000;

const mode = check.integer(0, 0o777);
const fileChecks = { timeoutMs: check.duration, signal: check.abortSignal };
const rangeChecks = { ...fileChecks, offset: check.integer(0), length: check.integer(0) };
const readChecks = { ...rangeChecks, encoding: check.encoding, maxBytes: check.memorySize };
const searchChecks = {
  ...fileChecks,
  path: check.filled,
  ignoreCase: check.flag,
  includeIgnored: check.flag,
  limit: check.integer(1, MOST_MATCHES),
};

function checkFiles(files: readonly FileToWrite[]): void {
  if (!Array.isArray(files)) throw check.invalid("files", "must be an array of { path, content }");
  for (const [index, file] of files.entries()) {
    check.filled(file?.path, `files[${index}].path`);
    check.data(file.content, `files[${index}].content`);
    check.checkOptions(file, { path: check.filled, content: check.data, mode });
  }
}

/** A small content travels in the request, which saves a file in the mailbox and two trips to the guest. */
function inline(scope: Scope, content: Content): string | undefined {
  const most = Math.min(INLINE_BYTES, limitOf(scope, "requestBytes") / 8);
  if (!(typeof content === "string" || content instanceof Uint8Array)) return undefined;
  return Buffer.byteLength(content) <= most ? Buffer.from(bytesOf(content)).toString("base64") : undefined;
}

/** The files of a sandbox that someone else holds. `fields` say where it is, and who asks. */
export const filesAt = (launcher: Launcher, fields: Record<string, unknown>, fileRoots: string[]): Files =>
  filesOf(new FileRequests({ launcher, fields, defaults: { fileRoots }, cwd: "/", check() {} }));

/** Checks each call's arguments, and words it as a request. */
export function filesOf(requests: FileRequests): Files {
  const { scope } = requests;

  async function simple<T>(action: string, path: string, options: FileOptions = {}, more = {}): Promise<T> {
    check.checkOptions(options, fileChecks);
    return requests.ask(action, path, { ...options, ...more });
  }

  /** A character belongs to the range in which it starts, so ranges that follow each other add up to the text. */
  async function readText(path: string, fields: ReadOptions & { maxBytes: number }): Promise<string> {
    const { offset = 0, length } = fields;
    const extra = length && length <= fields.maxBytes ? MOST_CONTINUATIONS : 0;
    const wider = { ...fields, length: length && length + extra, maxBytes: fields.maxBytes + extra };
    const bytes = await requests.gather("read", path, wider, wider.maxBytes);
    const range = bytes.subarray(offset && nextCharacter(bytes, 0), length && nextCharacter(bytes, length));
    return fileText(range, path, 'read it with { encoding: "bytes" }, and decode it with TextDecoder');
  }

  /** Only a limit that the caller gave may cut the answer. */
  async function search<T>(action: string, options: SearchOptions, more: object): Promise<SearchResult<T>> {
    const { path = ".", limit = MOST_MATCHES, timeoutMs: budgetMs = SEARCH_MS, ...rest } = options;
    const found: SearchResult<T> = await requests.ask(action, path, { ...rest, ...more, limit, budgetMs });
    if (found.reason === "limit" && options.limit === undefined) {
      throw errorFor("too_large", `${action} has over ${limit} matches: narrow it, or set limit to get the first`);
    }
    if (found.reason === "time" && options.timeoutMs === undefined) {
      const wayOut = "narrow it, or set timeoutMs to get the matches until then";
      throw errorFor("timeout", `${action} did not end within ${budgetMs / 1000} s: ${wayOut}`);
    }
    return found;
  }

  /** Only a program that copies a tree loads the tar library. */
  const transfers = () => import("./transfers.ts");

  const between = (action: string) => async (from: string, to: string, options?: FileOptions) => {
    check.filled(from, "from");
    check.filled(to, "to");
    await simple(action, from, options, { to });
  };

  return {
    async read<E extends Encoding = "utf8">(path: string, options: ReadOptions<E> = {}) {
      check.checkOptions(options, readChecks);
      const { encoding, maxBytes = DEFAULT_READ_BYTES, ...rest } = options;
      const fields = { ...rest, maxBytes };
      const reading = encoding === "bytes" ? requests.gather("read", path, fields, maxBytes) : readText(path, fields);
      return (await reading) as Decoded<E>;
    },
    async *readStream(path, options = {}) {
      check.checkOptions(options, rangeChecks);
      yield* requests.stream("read", path, options);
    },
    async write(path, content, options = {}) {
      check.content(content, "content");
      check.checkOptions(options, { ...fileChecks, mode });
      const base64 = inline(scope, content);
      if (base64 === undefined) await requests.feed("write", path, options, content);
      else await requests.ask("write", path, { ...options, base64 });
    },
    async writeMany(all, options = {}) {
      checkFiles(all);
      check.checkOptions(options, fileChecks);
      for (let at = 0; at < all.length; at += FILES_A_REQUEST) {
        const batch = all.slice(at, at + FILES_A_REQUEST).map((file) => ({ ...file, content: bytesOf(file.content) }));
        const files = batch.map(({ content, ...file }) => ({ ...file, size: content.length }));
        await requests.feed(
          "writeMany",
          ".",
          { ...options, files },
          Buffer.concat(batch.map(({ content }) => content)),
        );
      }
    },
    async append(path, content, options = {}) {
      check.content(content, "content");
      check.checkOptions(options, fileChecks);
      await requests.feed("append", path, options, content);
    },
    async edit(path, oldText, newText, options) {
      check.anyText(oldText, "oldText");
      check.anyText(newText, "newText");
      const most = limitOf(scope, "requestBytes");
      if (Buffer.byteLength(JSON.stringify([oldText, newText])) > most) {
        throw check.invalid("oldText and newText", `are over limits.requestBytes (${most}): write the whole file`);
      }
      await simple("edit", path, options, { oldText, newText });
    },
    stat: (path, options) => simple("stat", path, options),
    exists: async (path, options) => (await simple<{ exists: boolean }>("exists", path, options)).exists,
    list: async (path = ".", options = {}) => (await simple<{ entries: FileEntry[] }>("list", path, options)).entries,
    makeDir: (path, options) => simple("makeDir", path, options),
    remove: (path, options) => simple("remove", path, options),
    rename: between("rename"),
    copy: between("copy"),
    async tempDir(options = {}) {
      check.checkOptions(options, { ...fileChecks, prefix: check.plainName });
      const { prefix = "postern", ...rest } = options;
      return (await simple<{ path: string }>("tempDir", prefix, rest)).path;
    },
    async upload(local, path, options = {}) {
      check.filled(local, "local");
      check.filled(path, "path");
      check.checkOptions(options, fileChecks);
      await (await transfers()).upload(requests, local, path, options);
    },
    async download(path, local, options = {}) {
      check.checkOptions(options, { ...fileChecks, maxBytes: check.integer(0), maxEntries: check.integer(0) });
      check.filled(local, "local");
      return (await transfers()).download(requests, path, local, options);
    },
    async watch(path = ".", options = {}) {
      check.checkOptions(options, { ...fileChecks, includeIgnored: check.flag });
      return watchFiles(requests, path, options);
    },
    async find(glob, options = {}) {
      check.filled(glob, "glob");
      check.checkOptions(options, searchChecks);
      return search("find", options, { glob });
    },
    async grep(pattern, options = {}) {
      const { source, ignoreCase: byFlag } =
        pattern instanceof RegExp ? pattern : { source: pattern, ignoreCase: false };
      check.filled(source, "pattern");
      check.checkOptions(options, { ...searchChecks, glob: check.filled });
      return search("grep", options, { ignoreCase: options.ignoreCase ?? byFlag, pattern: source });
    },
  };
}
