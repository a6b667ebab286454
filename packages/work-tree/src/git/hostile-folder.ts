import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { codeOf, PosternError, quote } from "@postern/protocol";
import { OpenFolder } from "@postern/system";
import type { Owner } from "./git.ts";

const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK, O_NOCTTY } = fs.constants;
const NOT_THERE = ["ENOENT", "ENOTDIR", "ELOOP", "ENXIO", "ENAMETOOLONG"];
const MAX_DEPTH = 64;
const MAX_ENTRIES = 500_000;

export interface Content {
  bytes: Uint8Array | string;
  mode?: number;
  /** Git compares an index's own time with its entries', so a copy keeps it. */
  mtime?: Date;
}

function unlessMissing<T>(attempt: () => T): T | undefined {
  try {
    return attempt();
  } catch (error) {
    if (!NOT_THERE.includes(codeOf(error) ?? "")) throw error;
    return undefined;
  }
}

function makeIfMissing(place: string): boolean {
  if (fs.lstatSync(place, { throwIfNoEntry: false })) return false;
  fs.mkdirSync(place, { recursive: true });
  return true;
}

/**
 * A tree that a sandbox can write. Each step of a path is opened from the one before, so no link is followed, even
 * one that appears meanwhile. Whatever is not a plain file or folder counts as missing.
 */
export class HostileFolder {
  readonly #root: string;
  readonly #owner: Owner | undefined;
  readonly #prefix: string;

  /** No sandbox can replace `root` itself. What is created goes to `owner`. */
  constructor(root: string, owner?: Owner, prefix = ".") {
    this.#root = root;
    this.#owner = owner;
    this.#prefix = prefix;
  }

  beneath(path: string): HostileFolder {
    return new HostileFolder(this.#root, this.#owner, join(this.#prefix, path));
  }

  stat(path: string): fs.Stats | undefined {
    return unlessMissing(() => this.#at(path, false, (at) => fs.lstatSync(at, { throwIfNoEntry: false })));
  }

  /** Like `stat` for each path. Neighbours in one folder share its opening. */
  stats(paths: string[]): (fs.Stats | undefined)[] {
    const runs: { folder: string; names: string[] }[] = [];
    for (const path of paths) {
      if (runs.at(-1)?.folder !== dirname(path)) runs.push({ folder: dirname(path), names: [] });
      runs.at(-1)?.names.push(basename(path));
    }
    return runs.flatMap(({ folder, names }) => {
      const look = (prefix: string) => names.map((name) => fs.lstatSync(prefix + name, { throwIfNoEntry: false }));
      return unlessMissing(() => this.#inside(this.#steps(folder), false, look)) ?? names.map(() => undefined);
    });
  }

  list(path: string): fs.Dirent[] {
    const read = (folder: string) => fs.readdirSync(folder, { withFileTypes: true });
    return unlessMissing(() => this.#inside(this.#steps(path), false, read)) ?? [];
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
    const flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
    const fd = unlessMissing(() => this.#at(path, false, (at) => fs.openSync(at, flags)));
    if (fd === undefined) return undefined;
    const stats = fs.fstatSync(fd);
    if (stats.isFile() && stats.size <= most) return { fd, stats };
    fs.closeSync(fd);
    if (stats.isFile()) throw this.#tooMuch(path);
    return undefined;
  }

  read(path: string, most = 1024 * 1024): { bytes: Buffer; mode: number; mtime: Date } | undefined {
    const file = this.open(path, most);
    if (!file) return undefined;
    try {
      const { size, mode, mtimeMs } = file.stats;
      const bytes = Buffer.allocUnsafe(size);
      const length = fs.readSync(file.fd, bytes, 0, size, 0);
      return { bytes: bytes.subarray(0, length), mode: mode & 0o777, mtime: new Date(Math.floor(mtimeMs)) };
    } finally {
      fs.closeSync(file.fd);
    }
  }

  text(path: string, most?: number): string | undefined {
    return this.read(path, most)?.bytes.toString();
  }

  /** Makes a file, or with `link` a link, appear whole in place of whatever has its name. */
  write(path: string, content: Content | { link: string }): void {
    if (this.stat(path)?.isDirectory()) this.remove(path);
    this.#at(path, true, (at) => {
      // Git takes no name that ends like this for a ref.
      const draft = `${at}.postern.lock`;
      unlessMissing(() => fs.unlinkSync(draft));
      if ("link" in content) fs.symlinkSync(content.link, draft);
      else this.#create(draft, content);
      fs.renameSync(draft, at);
    });
  }

  /** Takes git's own lock on a file. Returns false when another has it. */
  lock(path: string, holder = ""): boolean {
    try {
      this.#at(`${path}.lock`, true, (at) => this.#create(at, { bytes: holder }));
      return true;
    } catch (error) {
      if (!["EEXIST", ...NOT_THERE].includes(codeOf(error) ?? "")) throw error;
      return false;
    }
  }

  /** Runs `change` under git's lock on a file. Returns false when the lock is taken, or `change` says so. */
  locked(path: string, change: () => boolean): boolean {
    if (!this.lock(path)) return false;
    try {
      return change();
    } finally {
      this.remove(`${path}.lock`);
    }
  }

  makeFolder(path: string): void {
    if (this.stat(path)?.isDirectory()) return;
    this.remove(path);
    this.#inside(this.#steps(path), true, () => {});
  }

  remove(path: string): void {
    const isFolder = this.stat(path)?.isDirectory();
    if (isFolder) for (const { name } of this.list(path)) this.remove(join(path, name));
    unlessMissing(() => this.#at(path, false, isFolder ? fs.rmdirSync : fs.unlinkSync));
  }

  #create(at: string, { bytes, mode = 0o644, mtime }: Content): void {
    const fd = fs.openSync(at, "wx", mode);
    try {
      fs.writeFileSync(fd, bytes);
      if (mtime) fs.futimesSync(fd, mtime, mtime);
      this.#give(fd);
    } finally {
      fs.closeSync(fd);
    }
  }

  #give(fd: number): void {
    if (this.#owner && process.getuid?.() === 0) fs.fchownSync(fd, this.#owner.uid, this.#owner.gid);
  }

  #steps(path: string): string[] {
    const steps = join(this.#prefix, path)
      .split("/")
      .filter((step) => step !== "." && step !== "");
    if (steps.length > MAX_DEPTH || steps.includes("..")) throw this.#tooMuch(path);
    return steps;
  }

  #at<T>(path: string, create: boolean, use: (at: string) => T): T {
    const steps = this.#steps(path);
    return this.#inside(steps.slice(0, -1), create, (prefix) => use(prefix + (steps.at(-1) ?? ".")));
  }

  #inside<T>(steps: string[], create: boolean, use: (prefix: string) => T): T {
    using folder = OpenFolder.open(this.#root).descend(steps, (parent, step) => {
      const made = create && parent.at(step, makeIfMissing);
      const next = parent.enter(step);
      if (made) this.#give(next.fd);
      return next;
    });
    return folder.inside(use);
  }

  #tooMuch(path: string): PosternError {
    return new PosternError("git_failed", `${quote(join(this.#prefix, path))} is too large or too deep: delete it`);
  }
}
