import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { codeOf, PosternError, quote, tolerate } from "@postern/protocol";
import { FolderHandle, uniqueTag } from "./folder-handle.ts";
import { HAS_PROC } from "./paths.ts";

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_NOCTTY } = fs.constants;
const O_PATH = 0o10000000;

/** Each level of a tree holds a descriptor while it is worked on. */
export const MAX_DEPTH = 200;

/** The codes which say that a name has gone, or that it or a folder above it is now another kind of thing. */
export const GONE = ["ENOENT", "ENOTDIR", "ELOOP", "ENXIO"];

export interface FolderOptions {
  /** False where nobody swaps anything, as for a launcher. It spares the portable way its change of folder. */
  hostile?: boolean | undefined;
  /** Gets what is made here, when this process is root. */
  owner?: { uid: number; gid: number } | undefined;
  /** How names are spelt. With "latin1" a character is a byte, so a name need not be UTF-8. */
  encoding?: "utf8" | "latin1";
}

/**
 * An open folder that someone else may be changing. Paths are relative, may be nested and may not hold "..". Each step
 * is opened from the one before, so no link is followed, even one that appears meanwhile: a link above the last name
 * gives ENOTDIR or ELOOP. Nothing blocks on a FIFO. The calls are synchronous, since each takes microseconds.
 */
export class UntrustedFolder implements Disposable {
  /** The path as it was given, for messages. */
  readonly name: string;
  readonly #handle: FolderHandle;
  readonly #options: FolderOptions;

  /** `path` may lead through links, so it must be one that no sandbox can replace. `handle` is for `enter`. */
  constructor(path: string, options: FolderOptions = {}, handle?: FolderHandle) {
    this.name = path;
    this.#options = options;
    this.#handle =
      handle ?? new FolderHandle(fs.openSync(path, O_RDONLY | O_DIRECTORY), resolve(path), options.hostile);
  }

  get fd(): number {
    return this.#handle.fd;
  }

  /** Whether it has been closed, deleted or, without /proc, moved. */
  get deleted(): boolean {
    return this.#handle.gone;
  }

  /** Opens a folder beneath, for the caller to close. With `create`, makes what is missing of the path. */
  enter(path: string, { create = false } = {}): UntrustedFolder {
    const [first = ".", ...rest] = this.#namesOf(path);
    let folder = this.#child(first, create);
    for (const name of rest) {
      using parent = folder;
      folder = parent.#child(name, create);
    }
    return folder;
  }

  /** Lends a path's place to one synchronous call of `node:fs`, which must not follow a link at its end. */
  at<T>(path: string, use: (place: fs.PathLike) => T): T {
    return this.#inParent(path, (parent, name) => parent.#handle.at(this.#spelt(name), use));
  }

  /** Of the name itself, not what it links to. Undefined when it is not there. */
  stat(path: string): fs.Stats | undefined {
    try {
      return this.at(path, (place) => fs.lstatSync(place, { throwIfNoEntry: false }));
    } catch (error) {
      return tolerate(...GONE)(error);
    }
  }

  list(path = ""): string[] {
    return this.#inFolder(path, (place) => fs.readdirSync(place, this.#options.encoding));
  }

  entries(path = ""): fs.Dirent[] {
    const { encoding = "utf8" } = this.#options;
    return this.#inFolder(path, (place) => fs.readdirSync(place, { withFileTypes: true, encoding }));
  }

  /** A descriptor for the caller to close, of whatever has the name: check its kind with `fstat`. ELOOP at a link. */
  open(path: string, flags = O_RDONLY, mode = 0o600): number {
    return this.at(path, (place) => fs.openSync(place, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, mode));
  }

  /** Up to `most` bytes from a file's start, and what it was when opened. What is no plain file has no bytes. */
  readFile(path: string, most: number): { bytes: Buffer; stats: fs.Stats } {
    const fd = this.open(path);
    try {
      const stats = fs.fstatSync(fd);
      const bytes = Buffer.allocUnsafe(stats.isFile() ? Math.min(most, stats.size) : 0);
      let length = 0;
      for (let got = 1; got > 0 && length < bytes.length; length += got) {
        got = fs.readSync(fd, bytes, length, bytes.length - length, length);
      }
      return { bytes: bytes.subarray(0, length), stats };
    } finally {
      fs.closeSync(fd);
    }
  }

  readlink(path: string): Buffer {
    return this.at(path, (place) => fs.readlinkSync(place, "buffer"));
  }

  /** Creates a file exclusively and returns its descriptor. Throws EEXIST when the name is taken. */
  create(path: string, mode = 0o600): number {
    const fd = this.at(path, (place) => fs.openSync(place, "wx", mode));
    const owner = this.#owner;
    try {
      if (owner) fs.fchownSync(fd, owner.uid, owner.gid);
      return fd;
    } catch (error) {
      fs.closeSync(fd);
      throw error;
    }
  }

  /** Returns false when the name is taken, by whatever. */
  mkdir(path: string, mode = 0o777): boolean {
    try {
      this.at(path, (place) => fs.mkdirSync(place, mode));
    } catch (error) {
      return tolerate("EEXIST")(error) ?? false;
    }
    this.#giveToOwner(path);
    return true;
  }

  symlink(target: string | Buffer, path: string): void {
    this.at(path, (place) => fs.symlinkSync(target, place));
    this.#giveToOwner(path);
  }

  /** Throws ELOOP at a link. Without /proc, the file must be readable. */
  chmod(path: string, mode: number): void {
    const fd = this.open(path, HAS_PROC ? O_PATH : O_RDONLY);
    try {
      if (!HAS_PROC) fs.fchmodSync(fd, mode);
      else if (fs.fstatSync(fd).isSymbolicLink()) throw Object.assign(new Error(), { code: "ELOOP" });
      else fs.chmodSync(`/proc/self/fd/${fd}`, mode);
    } catch (error) {
      const [code, real] = [codeOf(error), join(this.name, path)];
      throw Object.assign(new Error(`${code}: chmod '${real}'`), { code, path: real });
    } finally {
      fs.closeSync(fd);
    }
  }

  /** Replaces what is at `to`, which lies in `target`. */
  rename(from: string, to: string, target: UntrustedFolder = this): void {
    this.#between("rename", from, target, to);
  }

  /** Gives a file a second name. Throws EEXIST when that is taken. */
  link(from: string, to: string, target: UntrustedFolder = this): void {
    this.#between("link", from, target, to);
  }

  /** Has `make` create a draft in the same folder, which then takes the name. A failure leaves no draft. */
  replace(path: string, make: (draft: string) => void, draft = join(dirname(path), `.postern-${uniqueTag()}`)): void {
    try {
      make(draft);
      this.rename(draft, path);
    } catch (error) {
      this.unlink(draft);
      throw error;
    }
  }

  /** Removes anything but a folder. Returns whether it was there. */
  unlink(path: string): boolean {
    try {
      this.at(path, fs.unlinkSync);
      return true;
    } catch (error) {
      return tolerate(...GONE)(error) ?? false;
    }
  }

  rmdir(path: string): void {
    this.at(path, fs.rmdirSync);
  }

  /** Removes whatever has the name, with all beneath it. Throws `too_large` for a tree over MAX_DEPTH deep. */
  removeTree(path: string, levels = MAX_DEPTH): void {
    const stats = this.stat(path);
    if (!stats?.isDirectory()) return void this.unlink(path);
    if (levels === 0) throw new PosternError("too_large", `${quote(join(this.name, path))} is too deep: delete it`);
    try {
      if ((stats.mode & 0o700) !== 0o700) this.chmod(path, 0o700);
      using folder = this.enter(path);
      for (const name of folder.list()) folder.removeTree(name, levels - 1);
      this.rmdir(path);
    } catch (error) {
      tolerate(...GONE)(error);
    }
  }

  close(): void {
    this.#handle.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  get #owner(): FolderOptions["owner"] {
    return this.#options.owner && process.getuid?.() === 0 ? this.#options.owner : undefined;
  }

  #giveToOwner(path: string): void {
    const owner = this.#owner;
    if (owner) this.at(path, (place) => fs.lchownSync(place, owner.uid, owner.gid));
  }

  #spelt(name: string): string | Buffer {
    return this.#options.encoding === "latin1" && /[\u0080-\u00ff]/.test(name) ? Buffer.from(name, "latin1") : name;
  }

  #namesOf(path: string): string[] {
    const names = path.split("/").filter((name) => name !== "" && name !== ".");
    if (!names.includes("..")) return names;
    throw new PosternError("path_refused", `${quote(path)} leads out of ${quote(this.name)}: name a path inside it`);
  }

  #child(name: string, create: boolean): UntrustedFolder {
    if (create && !this.stat(name)) this.mkdir(name);
    return new UntrustedFolder(join(this.name, name), this.#options, this.#handle.child(this.#spelt(name)));
  }

  #inParent<T>(path: string, use: (parent: UntrustedFolder, name: string) => T): T {
    if (!path.includes("/") && path !== "..") return use(this, path || ".");
    const names = this.#namesOf(path);
    const name = names.pop() ?? ".";
    if (names.length === 0) return use(this, name);
    using parent = this.enter(names.join("/"));
    return use(parent, name);
  }

  #inFolder<T>(path: string, use: (place: fs.PathLike) => T): T {
    if (path === "") return this.at("", use);
    using folder = this.enter(path);
    return folder.at("", use);
  }

  #between(call: "rename" | "link", from: string, target: UntrustedFolder, to: string): void {
    this.#inParent(from, (source, name) =>
      target.#inParent(to, (parent, newName) =>
        source.#handle.between(call, this.#spelt(name), parent.#handle, target.#spelt(newName)),
      ),
    );
  }
}
