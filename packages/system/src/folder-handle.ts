import * as fs from "node:fs";
import { codeOf, debugFailure, PosternError, tolerate } from "@postern/protocol";
import { HAS_PROC } from "./paths.ts";

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW } = fs.constants;
const SHARE_FAULTS = ["ESTALE", "EIO", "EINTR", "EAGAIN", "ETIMEDOUT", "ENOTCONN", "EHOSTDOWN", "EMFILE", "ENFILE"];

type Name = string | Buffer;

// Names need to be unique, not secret, and node:crypto would cost every launcher its loading time.
export const uniqueTag = (): string => Math.random().toString(36).slice(2);

/** An error that says nothing about a file, only that it cannot be reached just now. */
export const isShareFault = (error: unknown): boolean => SHARE_FAULTS.includes(codeOf(error) ?? "");

/** A share that answers ESTALE has usually looked the name up afresh by the next call. */
export function twice<T>(attempt: () => T): T {
  try {
    return attempt();
  } catch (error) {
    if (!isShareFault(error)) throw error;
    return attempt();
  }
}

const joined = (prefix: string, name: Name): Name =>
  typeof name === "string" ? prefix + name : Buffer.concat([Buffer.from(prefix), name]);

function currentFolder(): string {
  try {
    return process.cwd();
  } catch (error) {
    return tolerate("ENOENT", "EACCES")(error) ?? "/";
  }
}

function returnTo(folder: string): void {
  try {
    process.chdir(folder);
  } catch (error) {
    debugFailure("returning to the current folder")(error);
    process.chdir("/");
  }
}

/**
 * What `UntrustedFolder` has in place of `openat`, which Node lacks. On Linux a name is reached through the descriptor's
 * entry in /proc. Elsewhere the process enters the folder for the length of one call, and checks that it has entered the
 * one that is open.
 */
export class FolderHandle {
  readonly fd: number;
  readonly #path: string;
  readonly #hostile: boolean;
  /** The folder that was opened by its path, which no sandbox can replace. */
  readonly #root: string;
  #closed = false;

  constructor(fd: number, path: string, hostile = true, root = path) {
    this.fd = fd;
    this.#path = path;
    this.#hostile = hostile;
    this.#root = root;
  }

  get gone(): boolean {
    try {
      return this.#closed || (HAS_PROC ? fs.fstatSync(this.fd).nlink === 0 : !this.#isAt(this.#path));
    } catch (error) {
      return tolerate(...SHARE_FAULTS)(error) ?? false;
    }
  }

  at<T>(name: Name, use: (place: Name) => T): T {
    return twice(() => this.#inside((prefix) => use(joined(prefix, name))));
  }

  child(name: Name): FolderHandle {
    const fd = this.at(name, (place) => fs.openSync(place, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
    return new FolderHandle(fd, `${this.#path}/${name}`, this.#hostile, this.#root);
  }

  between(call: "rename" | "link", from: Name, target: FolderHandle, to: Name): void {
    const act = call === "rename" ? fs.renameSync : fs.linkSync;
    if (HAS_PROC) this.at(from, (source) => target.#inside((prefix) => act(source, joined(prefix, to))));
    else if (call === "link") this.#linkByRoot(from, target, to);
    else if (target.#path !== this.#path) this.#renameByRoot(from, target, to);
    else twice(() => this.#inside((prefix) => act(joined(prefix, from), joined(prefix, to))));
  }

  close(): void {
    if (!this.#closed) fs.closeSync(this.fd);
    this.#closed = true;
  }

  /** A process is in one folder at a time, so the way to another goes by a name whose path cannot be swapped. */
  #renameByRoot(from: Name, target: FolderHandle, to: Name): void {
    const midway = `${target.#root}/.postern-${uniqueTag()}`;
    this.at(from, (place) => fs.renameSync(place, midway));
    try {
      target.at(to, (place) => fs.renameSync(midway, place));
    } catch (error) {
      this.at(from, (place) => fs.renameSync(midway, place));
      throw error;
    }
  }

  /** On macOS `link` follows a link, so what it made is checked before it gets its name. */
  #linkByRoot(from: Name, target: FolderHandle, to: Name): void {
    const midway = `${target.#root}/.postern-${uniqueTag()}`;
    const seen = this.at(from, (place) => fs.lstatSync(place));
    if (seen.isSymbolicLink()) {
      const text = this.at(from, (place) => fs.readlinkSync(place, "buffer"));
      target.at(to, (place) => fs.symlinkSync(text, place));
      return;
    }
    this.at(from, (place) => fs.linkSync(place, midway));
    const check = (place: Name) => {
      if (fs.lstatSync(place).ino === seen.ino) return;
      fs.unlinkSync(place);
      throw this.#moved(`${this.#path}/${from}`);
    };
    try {
      check(midway);
      target.at(to, (place) => {
        fs.linkSync(midway, place);
        check(place);
      });
    } finally {
      fs.rmSync(midway, { force: true });
    }
  }

  #inside<T>(use: (prefix: string) => T): T {
    // The descriptor's number could by now name another folder.
    if (this.#closed) throw new PosternError("interrupted", `the folder ${this.#path} is closed`);
    if (HAS_PROC) return this.#withRealPaths(`/proc/self/fd/${this.fd}/`, use);
    if (!this.#hostile) return use(`${this.#path}/`);
    const before = currentFolder();
    process.chdir(this.#path);
    try {
      if (!this.#isAt(".")) throw this.#moved(this.#path);
      return this.#withRealPaths("./", use);
    } finally {
      returnTo(before);
    }
  }

  #withRealPaths<T>(prefix: string, use: (prefix: string) => T): T {
    try {
      return use(prefix);
    } catch (error) {
      const failure = error as Record<string, unknown>;
      for (const [field, lead] of [
        ["path", ""],
        ["dest", ""],
        ["message", "'"],
        ["stack", "'"],
      ] as const) {
        const text = failure[field];
        if (typeof text !== "string" || !(lead ? text.includes(lead + prefix) : text.startsWith(prefix))) continue;
        failure[field] = text.split(lead + prefix).join(`${lead}${this.#path}/`);
      }
      throw error;
    }
  }

  #moved(path: string): Error {
    return Object.assign(new Error(`ENOENT: ${path} was moved`), { code: "ENOENT", path });
  }

  #isAt(path: string): boolean {
    const own = fs.fstatSync(this.fd, { bigint: true });
    const found = fs.statSync(path, { bigint: true, throwIfNoEntry: false });
    return found?.dev === own.dev && found.ino === own.ino;
  }
}
