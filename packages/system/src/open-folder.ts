import { closeSync, constants, fstatSync, openSync, renameSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { HAS_PROC } from "./paths.ts";

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW } = constants;

function currentFolder(): string {
  try {
    return process.cwd();
  } catch {
    return "/";
  }
}

function returnTo(folder: string): void {
  try {
    process.chdir(folder);
  } catch {
    process.chdir("/");
  }
}

/**
 * A folder in a tree that someone else may be changing. Swapping it or a parent for a link leads nowhere else.
 *
 * Node has no `openat`. On Linux a name is reached through the descriptor's entry in /proc. Elsewhere the process enters
 * the folder for the length of one call, and checks that it has entered the one that is open.
 */
export class OpenFolder implements Disposable {
  readonly fd: number;
  readonly #path: string;
  readonly #hostile: boolean;

  /** `path` may lead through links. Where nobody is `hostile`, the current folder is left alone. */
  static open(path: string, { hostile = true } = {}): OpenFolder {
    return new OpenFolder(openSync(path, O_RDONLY | O_DIRECTORY), resolve(path), hostile);
  }

  private constructor(fd: number, path: string, hostile: boolean) {
    this.fd = fd;
    this.#path = path;
    this.#hostile = hostile;
  }

  /** Whether it has been deleted or, without /proc, moved. */
  get gone(): boolean {
    return HAS_PROC ? fstatSync(this.fd).nlink === 0 : !this.#isAt(this.#path);
  }

  /** Lends what to put before a name. `use` must be synchronous, and must not work in another open folder. */
  inside<T>(use: (prefix: string) => T): T {
    if (HAS_PROC) return use(`/proc/self/fd/${this.fd}/`);
    if (!this.#hostile) return use(`${this.#path}/`);
    const before = currentFolder();
    process.chdir(this.#path);
    try {
      if (this.#isAt(".")) return use("./");
      throw Object.assign(new Error(`ENOENT: ${this.#path} was moved`), { code: "ENOENT", path: this.#path });
    } finally {
      returnTo(before);
    }
  }

  /** Like `inside`, with a path to one name. */
  at<T>(name: string, use: (place: string) => T): T {
    return this.inside((prefix) => use(prefix + name));
  }

  rename(from: string, to: string): void {
    this.inside((prefix) => renameSync(prefix + from, prefix + to));
  }

  /** Throws ENOTDIR or ELOOP at a link. */
  enter(name: string | Buffer): OpenFolder {
    const fd = this.inside((prefix) => {
      const place = typeof name === "string" ? prefix + name : Buffer.concat([Buffer.from(prefix), name]);
      return openSync(place, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    });
    return new OpenFolder(fd, `${this.#path}/${name}`, this.#hostile);
  }

  /** Goes down one `step` for each name. Only the folder that is returned stays open. */
  descend<Name>(names: Name[], step: (parent: OpenFolder, name: Name) => OpenFolder): OpenFolder {
    return names.reduce<OpenFolder>((parent, name) => {
      try {
        return step(parent, name);
      } finally {
        parent.close();
      }
    }, this);
  }

  close(): void {
    closeSync(this.fd);
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #isAt(path: string): boolean {
    const [own, found] = [
      fstatSync(this.fd, { bigint: true }),
      statSync(path, { bigint: true, throwIfNoEntry: false }),
    ];
    return found?.dev === own.dev && found.ino === own.ino;
  }
}
