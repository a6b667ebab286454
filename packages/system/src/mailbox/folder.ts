import * as fs from "node:fs";
import { codeOf, debugFailure, HOST_FILE, type HostInfo, PosternError, tolerate } from "@postern/protocol";
import { twice, uniqueTag } from "../folder-handle.ts";
import { GONE, UntrustedFolder } from "../untrusted-folder.ts";

const FILE_MODE = 0o644;
const COPY_BYTES = 1024 * 1024;
/** A name that the other side keeps changing is given up on after this many tries. */
const MOST_TRIES = 4;

/** A name in the mailbox holds something other than a plain file with one name. */
export class IrregularFile extends PosternError {
  readonly hardLinked: boolean;

  constructor(name: string, stats: fs.Stats) {
    const kind = stats.isSymbolicLink() ? "a link" : stats.isDirectory() ? "a folder" : "a FIFO, socket or device";
    super("invalid_request", `${name} is ${stats.isFile() ? "a hard link" : kind}: write a plain file`);
    this.hardLinked = stats.isFile();
  }
}

export const isPlain = (stats: fs.Stats | undefined): boolean => stats?.isFile() === true && stats.nlink <= 1;

export function writeAll(fd: number, bytes: Uint8Array, position?: number): void {
  for (let done = 0; done < bytes.length; ) {
    const at = position === undefined ? null : position + done;
    done += twice(() => fs.writeSync(fd, bytes, done, bytes.length - done, at));
  }
}

/** The usual failures end here, before `at` spends time on their wording. */
function linkToItself(place: fs.PathLike): void {
  try {
    fs.linkSync(place, place);
  } catch (error) {
    tolerate("EEXIST", "ENOENT")(error);
  }
}

const draftName = (): string => `.tmp-${uniqueTag()}`;

function fill(fd: number, text: string): void {
  try {
    writeAll(fd, Buffer.from(text));
  } finally {
    fs.closeSync(fd);
  }
}

/** A mailbox. Its files appear whole, and none is read or written that has a name elsewhere. */
export class Folder extends UntrustedFolder {
  get freeBytes(): number {
    const { bavail, bsize } = this.at("", (place) => fs.statfsSync(place));
    return bavail * bsize;
  }

  /**
   * Makes a caching share look at the file again. Linking a name to itself always fails, but the kernel first
   * revalidates the name, which is the only way to learn a FUSE file's new size before its attributes expire.
   */
  refresh(name: string): void {
    const limit = Error.stackTraceLimit;
    Error.stackTraceLimit = 0;
    try {
      this.at(name, linkToItself);
    } catch (error) {
      debugFailure("refreshing a name")(error);
    } finally {
      Error.stackTraceLimit = limit;
    }
  }

  /** Up to `most` bytes from `offset`, and the file's size; undefined when there is no such file. */
  read(name: string, most: number, offset = 0, into?: Buffer): { bytes: Buffer; size: number } | undefined {
    // A file that is replaced between the look and the open is not missing, so its successor is read.
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const seen = this.#plainStats(name);
      if (!seen) break;
      const length = Math.max(0, Math.min(most, seen.size - offset));
      const bytes = into ?? Buffer.allocUnsafe(length);
      if (length === 0) return { bytes: bytes.subarray(0, 0), size: seen.size };
      const fd = this.#open(name);
      if (fd === undefined) continue;
      try {
        if (!this.#isStill(name, seen, fd)) continue;
        const got = twice(() => fs.readSync(fd, bytes, 0, length, offset));
        return { bytes: bytes.subarray(0, got), size: seen.size };
      } finally {
        fs.closeSync(fd);
      }
    }
    return undefined;
  }

  /** A small file's text, or undefined when it is missing or no plain file. */
  readText(name: string, most = 64 * 1024): string | undefined {
    try {
      return this.read(name, most)?.bytes.toString();
    } catch (error) {
      return debugFailure(`reading ${name}`)(error);
    }
  }

  /** Creates a file exclusively and returns its descriptor. Throws EEXIST when the name is taken. */
  override create(name: string): number {
    const fd = super.create(name, FILE_MODE);
    try {
      // A change of mode is one more event for all who watch the folder.
      if ((fs.fstatSync(fd).mode & 0o777) !== FILE_MODE) fs.fchmodSync(fd, FILE_MODE);
    } catch (error) {
      // Some shares have fixed modes.
      debugFailure("setting a mode in the mailbox")(error);
    }
    return fd;
  }

  /** Opens a plain file for writing, without changing it. Undefined when there is none. */
  reopen(name: string): number | undefined {
    const seen = this.#plainStats(name);
    if (!seen) return undefined;
    const fd = this.open(name, fs.constants.O_WRONLY);
    try {
      if (this.#isStill(name, seen, fd)) return fd;
      throw new PosternError("invalid_request", `${name} was replaced`);
    } catch (error) {
      fs.closeSync(fd);
      throw error;
    }
  }

  /** Creates a file exclusively, in place of whatever was planted at its name. */
  recreate(name: string): number {
    return this.#evicting(name, () => this.create(name));
  }

  /** Makes a file appear whole, in place of whatever has its name. */
  publish(name: string, text: string): void {
    this.#replace(name, (fd) => fill(fd, text));
  }

  /** Replaces a file by one with the same bytes from `start` to `end`, and a hole before. Returns its descriptor. */
  dropStart(name: string, start: number, end: number): number {
    const buffer = Buffer.allocUnsafe(COPY_BYTES);
    let copy: number | undefined;
    try {
      this.#replace(name, (fd) => {
        copy = fd;
        for (let at = start; at < end; at += COPY_BYTES) {
          const found = this.read(name, Math.min(COPY_BYTES, end - at), at, buffer);
          if (found) writeAll(fd, found.bytes, at);
        }
      });
      return copy as number;
    } catch (error) {
      if (copy !== undefined) fs.closeSync(copy);
      throw error;
    }
  }

  /** Makes a file appear unless its name is taken. Returns whether it did. */
  publishFirst(name: string, text: string): boolean {
    try {
      fill(this.create(name), text);
      return true;
    } catch (error) {
      if (codeOf(error) === "EEXIST") return false;
      // A full disk lets the file be made and not filled.
      if ((error as NodeJS.ErrnoException).syscall === "write") this.remove(name);
      throw error;
    }
  }

  /** Leaves a name that is there and cannot be read: a link to nowhere, or nothing on a share that has no links. */
  hollow(name: string): void {
    try {
      this.replace(name, (draft) => this.symlink(".nowhere", draft), draftName());
    } catch (error) {
      debugFailure("making a link in the mailbox")(error);
      this.remove(name);
    }
  }

  /** Frees a name. A folder with contents is moved aside, since walking into it could be led through a link. */
  remove(name: string): void {
    const stats = this.stat(name);
    if (!stats) return;
    try {
      this.at(name, stats.isDirectory() ? fs.rmdirSync : fs.unlinkSync);
    } catch (error) {
      if (codeOf(error) === "ENOENT") return;
      if (!stats.isDirectory()) throw error;
      this.rename(name, `.evicted-${uniqueTag()}`);
    }
  }

  #replace(name: string, write: (fd: number) => void): void {
    const temporary = draftName();
    try {
      write(this.recreate(temporary));
      this.#evicting(name, () => this.rename(temporary, name));
    } catch (error) {
      this.remove(temporary);
      throw error;
    }
  }

  #plainStats(name: string): fs.Stats | undefined {
    const stats = this.stat(name);
    if (stats && !isPlain(stats)) throw new IrregularFile(name, stats);
    return stats;
  }

  #open(name: string): number | undefined {
    try {
      return this.open(name);
    } catch (error) {
      if (codeOf(error) !== "EACCES") return tolerate(...GONE)(error);
      throw new PosternError("invalid_request", `${name} cannot be read by this user: give it mode 0644`);
    }
  }

  /** Whether what was opened is the plain file that was seen. */
  #isStill(name: string, seen: fs.Stats, fd: number): boolean {
    const opened = fs.fstatSync(fd);
    if (!isPlain(opened)) throw new IrregularFile(name, opened);
    // A hard link that was removed after the open would pass the check above, so the name must still be this file.
    const named = this.stat(name);
    return seen.ino === opened.ino && named?.ino === opened.ino && isPlain(named);
  }

  #evicting<T>(name: string, attempt: () => T): T {
    for (let tries = 1; ; tries++) {
      try {
        return attempt();
      } catch (error) {
        if (tries === MOST_TRIES || !["EEXIST", "EISDIR", "ENOTEMPTY"].includes(codeOf(error) ?? "")) throw error;
        this.remove(name);
      }
    }
  }
}

/** What `host.json` says now, or undefined when it is missing, half written or no watcher's. */
export function readHostFile(folder: Folder): HostInfo | undefined {
  try {
    folder.refresh(HOST_FILE);
    const info = JSON.parse(folder.readText(HOST_FILE) ?? "");
    return typeof info.session === "string" && typeof info.instance === "string" ? info : undefined;
  } catch (error) {
    return debugFailure(`reading ${HOST_FILE}`)(error);
  }
}

/**
 * Whom a folder's owner has chosen to share it with. The modes that `mkdir` gives under the usual umasks (755, 775 and
 * 750) were not chosen, and share it with nobody.
 */
export function sharedWith(mode: number): "everyone" | "group" | undefined {
  if (mode & 0o002) return "everyone";
  return (mode & 0o027) === 0o020 ? "group" : undefined;
}
