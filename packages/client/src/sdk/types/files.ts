import type { Content, Decoded, Encoding } from "./commands.ts";

export interface FileOptions {
  /** Reject with `TimedOut` after this many milliseconds. Default: only the host's ceiling. */
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface ReadStreamOptions extends FileOptions {
  /** The first byte to give. Default 0. */
  offset?: number | undefined;
  /** The most bytes to give. Default: all. */
  length?: number | undefined;
}

export interface ReadOptions<E extends Encoding = "utf8"> extends ReadStreamOptions {
  /** Default `"utf8"`: other content rejects with `not_utf8`, and a range has the characters that start in it. */
  encoding?: E | undefined;
  /** Reject with `too_large` instead of holding more than this in memory. Default 64 MiB. */
  maxBytes?: number | undefined;
}

export interface WriteOptions extends FileOptions {
  /** The permissions, such as `0o755`. Default: those of the file that is replaced. */
  mode?: number | undefined;
}

export interface FileToWrite {
  path: string;
  content: string | Uint8Array;
  /** As in `write`. */
  mode?: number | undefined;
}

export interface TempDirOptions extends FileOptions {
  /** How the folder's name starts. Default `"postern"`. */
  prefix?: string | undefined;
}

export interface DownloadOptions extends FileOptions {
  /** Reject with `too_large` instead of saving more than this, in all files together. Default 1 GiB. */
  maxBytes?: number | undefined;
  /** The same for the number of files, folders and links. Default 500,000. */
  maxEntries?: number | undefined;
}

export interface FileInfo {
  type: "file" | "directory" | "symlink" | "other";
  /** In bytes. */
  size: number;
  /** The permission bits. */
  mode: number;
  /** Milliseconds since 1970, by the sandbox's clock. */
  modifiedMs: number;
  /** The ids of its owner and group, as the sandbox sees them. */
  uid: number;
  gid: number;
  /** The owner's name in the sandbox's `/etc/passwd`, or else the `uid` as text. */
  owner: string;
  /** What the link holds, as it was written, when the path is itself a link. */
  linkTarget?: string;
}

export interface FileEntry extends FileInfo {
  name: string;
}

export interface WatchOptions extends FileOptions {
  /** Disregard `.gitignore`. */
  includeIgnored?: boolean | undefined;
}

export interface FileChange {
  /** A rename is a removal and a creation. A folder has `changed` only when its mode has. */
  event: "created" | "changed" | "removed";
  /** Relative to the work tree, or else absolute. */
  path: string;
  type: FileInfo["type"];
}

/**
 * Gives the changes since `watch` resolved, and ends when it or its sandbox is closed. Changes in quick succession may
 * come as one, and one may come twice, but the last state of a path is always reported. Leaving a loop over it keeps it
 * open for the next. Disposing of it closes it.
 */
export interface FileWatch extends AsyncIterable<FileChange>, AsyncDisposable {
  /** Safe to call again. */
  close(): Promise<void>;
}

export interface SearchOptions {
  /** The folder to search, or for `grep` one file. Default: the work tree. */
  path?: string | undefined;
  ignoreCase?: boolean | undefined;
  /** Disregard `.gitignore`. */
  includeIgnored?: boolean | undefined;
  /** The most matches to give, up to 100,000. Without it, more than that rejects with `too_large`. */
  limit?: number | undefined;
  /** After this many milliseconds, give the matches so far. Without it, `TimedOut` after 10 s. */
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface GrepOptions extends SearchOptions {
  /** Search only the files that match. A glob without a slash matches names at any depth. */
  glob?: string | undefined;
}

export interface GrepMatch {
  path: string;
  /** Counted from 1. */
  line: number;
  /** The line; of a long one, 500 characters around the match. */
  text: string;
}

/** Paths in the work tree are relative to it, and others absolute. */
export interface SearchResult<T> {
  matches: T[];
  /** The search was cut short by the caller's `limit` or `timeoutMs`, as `reason` says. */
  truncated: boolean;
  reason?: "limit" | "time";
  /** The first 100 files and folders that could not be read, and so were not searched. Absent when there is none. */
  unreadable?: string[];
}

/** Paths are relative to the work tree, or absolute within it, the home, a mount, a `tempDir` or `fileRoots`. */
export interface Files {
  read<E extends Encoding = "utf8">(path: string, options?: ReadOptions<E>): Promise<Decoded<E>>;
  /** Gives a file piece by piece. Nothing happens until it is iterated, and leaving the loop stops it. */
  readStream(path: string, options?: ReadStreamOptions): AsyncIterable<Uint8Array>;
  /** Replaces the file whole or not at all, and makes its parents. */
  write(path: string, content: Content, options?: WriteOptions): Promise<void>;
  /** Like `write` for each in turn, and much faster. After a failure, the files before it stay. */
  writeMany(files: readonly FileToWrite[], options?: FileOptions): Promise<void>;
  /** Adds to a file's end. It makes the file and its parents if need be. */
  append(path: string, content: Content, options?: FileOptions): Promise<void>;
  /** Replaces `oldText`, which must occur exactly once. Both texts are literal. */
  edit(path: string, oldText: string, newText: string, options?: FileOptions): Promise<void>;
  /** Describes what the path leads to, following links. For a link, `linkTarget` is there too. */
  stat(path: string, options?: FileOptions): Promise<FileInfo>;
  /** Whether the path leads to anything, following links. */
  exists(path: string, options?: FileOptions): Promise<boolean>;
  /** A folder's entries, sorted by name. Links are listed as links. Default: the work tree. */
  list(path?: string, options?: FileOptions): Promise<FileEntry[]>;
  /** Makes a folder and its parents. It may exist already. */
  makeDir(path: string, options?: FileOptions): Promise<void>;
  /** Removes a file, a link or a whole folder. It may be missing. No link is followed. */
  remove(path: string, options?: FileOptions): Promise<void>;
  /** Moves a file, a link or a folder to the path `to`. It replaces a file there, and makes the parents. */
  rename(from: string, to: string, options?: FileOptions): Promise<void>;
  /** Copies a file, or a folder's contents, to the path `to`, with modes and the links inside. */
  copy(from: string, to: string, options?: FileOptions): Promise<void>;
  /** Lays a local folder's contents over `path`, with modes, times and links. It takes a single file too. */
  upload(local: string, path: string, options?: FileOptions): Promise<void>;
  /**
   * The reverse of `upload`. Whatever the sandbox sends, nothing is written outside `local`. `omitted` names the config
   * and hooks of git folders, which never come out.
   */
  download(path: string, local: string, options?: DownloadOptions): Promise<{ omitted: string[] }>;
  /** Makes a folder that is gone once the sandbox is closed, and gives its absolute path. */
  tempDir(options?: TempDirOptions): Promise<string>;
  /** Watches a file, or all beneath a folder that `.gitignore` does not name. Default: the work tree. */
  watch(path?: string, options?: WatchOptions): Promise<FileWatch>;
  /** The files whose path, relative to `options.path`, matches a glob. */
  find(glob: string, options?: SearchOptions): Promise<SearchResult<string>>;
  /** The lines of text files that match a JavaScript regular expression. */
  grep(pattern: string | RegExp, options?: GrepOptions): Promise<SearchResult<GrepMatch>>;
}
