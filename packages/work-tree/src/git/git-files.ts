import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { PosternError, quote, tolerate } from "@postern/protocol";
import { GONE, UntrustedFolder } from "@postern/system";
import type { Owner } from "./git.ts";

const NOT_THERE = [...GONE, "ENAMETOOLONG"];
const MAX_DEPTH = 64;
const MAX_ENTRIES = 500_000;

export interface FileBytes {
  bytes: Uint8Array | string;
  mode?: number;
  /** Git compares an index's own time with its entries', so a copy keeps it. */
  mtime?: Date;
}

const lockText = (holder: string): string => `postern ${holder}\n`;

function fill(fd: number, { bytes, mtime }: FileBytes): void {
  try {
    fs.writeFileSync(fd, bytes);
    if (mtime) fs.futimesSync(fd, mtime, mtime);
  } finally {
    fs.closeSync(fd);
  }
}

/**
 * Git's conventions for files, over an untrusted folder that is opened for each call: locks, whole writes and bounded
 * reads. Whatever is not a plain file or folder counts as missing.
 */
export class GitFiles {
  readonly #root: string;
  readonly #owner: Owner | undefined;
  readonly #prefix: string;

  /** No sandbox can replace `root` itself. What is created goes to `owner`. */
  constructor(root: string, owner?: Owner, prefix = ".") {
    this.#root = root;
    this.#owner = owner;
    this.#prefix = prefix;
  }

  beneath(path: string): GitFiles {
    return new GitFiles(this.#root, this.#owner, join(this.#prefix, path));
  }

  stat(path: string): fs.Stats | undefined {
    return this.#ifThere(path, (root, whole) => root.stat(whole));
  }

  /** Like `stat` for each path. Neighbours in one folder share its opening. */
  stats(paths: string[]): (fs.Stats | undefined)[] {
    const runs: { path: string; names: string[] }[] = [];
    for (const path of paths) {
      if (runs.at(-1)?.path !== dirname(path)) runs.push({ path: dirname(path), names: [] });
      runs.at(-1)?.names.push(basename(path));
    }
    return runs.flatMap(({ path, names }) => {
      const found = this.#ifThere(path, (root, whole) => {
        using folder = whole === "." ? root : root.enter(whole);
        return names.map((name) => folder.stat(name));
      });
      return found ?? names.map(() => undefined);
    });
  }

  list(path: string): fs.Dirent[] {
    return this.#ifThere(path, (root, whole) => root.entries(whole)) ?? [];
  }

  /** The plain files at or beneath a path. */
  files(path: string, found: string[] = []): string[] {
    if (found.length === 0 && this.stat(path)?.isFile()) return [path];
    for (const entry of this.list(path)) {
      if (entry.isDirectory()) this.files(join(path, entry.name), found);
      else if (entry.isFile() && found.push(join(path, entry.name)) > MAX_ENTRIES) throw this.#tooMuch(path);
    }
    return found;
  }

  /** A path and the folders beneath it. */
  folders(path: string, found: string[] = []): string[] {
    if (found.push(path) > MAX_ENTRIES) throw this.#tooMuch(path);
    for (const entry of this.list(path)) if (entry.isDirectory()) this.folders(join(path, entry.name), found);
    return found;
  }

  /** A descriptor that the caller closes. */
  open(path: string, most: number): { fd: number; stats: fs.Stats } | undefined {
    const fd = this.#ifThere(path, (root, whole) => root.open(whole));
    if (fd === undefined) return undefined;
    const stats = fs.fstatSync(fd);
    if (stats.isFile() && stats.size <= most) return { fd, stats };
    fs.closeSync(fd);
    if (stats.isFile()) throw this.#tooMuch(path);
    return undefined;
  }

  read(path: string, most = 1024 * 1024): { bytes: Buffer; mode: number; mtime: Date } | undefined {
    const file = this.#ifThere(path, (root, whole) => root.readFile(whole, most));
    if (!file?.stats.isFile()) return undefined;
    const { size, mode, mtimeMs } = file.stats;
    if (size > most) throw this.#tooMuch(path);
    return { bytes: file.bytes, mode: mode & 0o777, mtime: new Date(Math.floor(mtimeMs)) };
  }

  text(path: string, most?: number): string | undefined {
    return this.read(path, most)?.bytes.toString();
  }

  /** Makes a file, or with `link` a link, appear whole in place of whatever has its name. */
  write(path: string, content: FileBytes | { link: string }): void {
    using folder = this.#provide(dirname(path));
    const name = basename(path);
    // Git takes no name that ends like this for a ref.
    const draft = `${name}.postern.lock`;
    if (folder.stat(name)?.isDirectory()) folder.removeTree(name);
    if (folder.stat(draft)) folder.removeTree(draft);
    const make = () =>
      "link" in content
        ? folder.symlink(content.link, draft)
        : fill(folder.create(draft, content.mode ?? 0o644), content);
    folder.replace(name, make, draft);
  }

  /** A new file, in place of whatever has its name. The caller closes the descriptor. */
  create(path: string): number {
    using folder = this.#provide(dirname(path));
    folder.removeTree(basename(path));
    return folder.create(basename(path), 0o644);
  }

  rename(from: string, to: string): void {
    this.#ifThere(from, (root, whole) => root.rename(whole, this.#whole(to)));
  }

  /**
   * Takes git's own lock on a file, unless another has it. `holder` is a folder of the caller's, by which `clearLock`
   * knows a lock that a killed process left.
   */
  lock(path: string, holder = ""): Disposable | undefined {
    try {
      using folder = this.#provide(dirname(path));
      fill(folder.create(`${basename(path)}.lock`, 0o644), { bytes: holder && lockText(holder) });
      return { [Symbol.dispose]: () => this.remove(`${path}.lock`) };
    } catch (error) {
      return tolerate("EEXIST", ...NOT_THERE)(error);
    }
  }

  clearLock(path: string, holder: string): void {
    const [lock, text] = [`${path}.lock`, lockText(holder)];
    if (this.stat(lock)?.size === Buffer.byteLength(text) && this.text(lock) === text) this.remove(lock);
  }

  /** Runs `change` under git's lock on a file. Returns false when the lock is taken, or `change` says so. */
  locked(path: string, change: () => boolean): boolean {
    using lock = this.lock(path);
    return lock !== undefined && change();
  }

  makeFolder(path: string): void {
    if (this.stat(path)?.isDirectory()) return;
    this.remove(path);
    this.#provide(path).close();
  }

  remove(path: string): void {
    this.#ifThere(path, (root, whole) => root.removeTree(whole, MAX_DEPTH));
  }

  #whole(path: string): string {
    const steps = join(this.#prefix, path).split("/");
    if (steps.length > MAX_DEPTH || steps.includes("..")) throw this.#tooMuch(path);
    return steps.join("/");
  }

  #provide(path: string): UntrustedFolder {
    using root = new UntrustedFolder(this.#root, { owner: this.#owner });
    return root.enter(this.#whole(path), { create: true });
  }

  #ifThere<T>(path: string, use: (root: UntrustedFolder, whole: string) => T): T | undefined {
    try {
      using root = new UntrustedFolder(this.#root);
      return use(root, this.#whole(path));
    } catch (error) {
      return tolerate(...NOT_THERE)(error);
    }
  }

  #tooMuch(path: string): PosternError {
    return new PosternError("git_failed", `${quote(join(this.#prefix, path))} is too large or too deep: delete it`);
  }
}
