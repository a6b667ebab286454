import * as fs from "node:fs";
import { basename, delimiter, isAbsolute, join, resolve } from "node:path";
import { PosternError, quote, tolerate } from "@postern/protocol";
import { userFolder } from "./paths.ts";
import { markOf, marksRevision, PathChecker, UNREACHABLE } from "./writable-folders.ts";

const DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin";
const FIRST_LINE_BYTES = 256;

/** A project's own programs. It may have been moved or copied since a sandbox wrote it, and so have no mark. */
const belongsToProject = (folder: string): boolean =>
  /\/node_modules\/\.bin$/.test(resolve(folder)) || fs.existsSync(join(folder, "../pyvenv.cfg"));

function isProgram(file: string): boolean {
  try {
    if (!fs.statSync(file, { throwIfNoEntry: false })?.isFile()) return false;
    fs.accessSync(file, fs.constants.X_OK);
    return true;
  } catch (error) {
    return tolerate(...UNREACHABLE)(error) ?? false;
  }
}

function interpreterOf(file: string): string | undefined {
  let fd: number | undefined;
  try {
    fd = fs.openSync(file, "r");
    const start = Buffer.alloc(FIRST_LINE_BYTES);
    return /^#![ \t]*(\/\S+)/.exec(start.toString("utf8", 0, fs.readSync(fd, start)))?.[1];
  } catch (error) {
    return tolerate(...UNREACHABLE)(error);
  } finally {
    if (fd !== undefined) fs.closeSync(fd);
  }
}

/** The part of a PATH that no sandbox of this user can have written. */
export class ProgramPath {
  static #latest: { key: string; path: ProgramPath } | undefined;

  readonly checker = new PathChecker();
  readonly #given: string[];
  readonly #folders: string[];
  #forChildren: string | undefined;

  /** The same one, until PATH changes or a folder is marked. */
  static of(path = DEFAULT_PATH): ProgramPath {
    const key = `${marksRevision()} ${path}`;
    if (ProgramPath.#latest?.key !== key) ProgramPath.#latest = { key, path: new ProgramPath(path) };
    return ProgramPath.#latest.path;
  }

  private constructor(path: string) {
    this.#given = [...new Set(path.split(delimiter))].filter((folder) => isAbsolute(folder));
    this.#folders = this.#given.filter((folder) => !this.checker.entrance(folder) && !belongsToProject(folder));
  }

  /** The PATH for what a program starts in turn. It is never empty, which would mean the current folder. */
  get forChildren(): string {
    this.#forChildren ??= this.#folders.flatMap((folder) => this.#withoutWritable(folder) ?? []).join(delimiter);
    return this.#forChildren || "/dev/null";
  }

  /** The program's path, with its links kept, since some programs go by the name that they were called. Throws ENOENT. */
  find(name: string): string {
    // This very program is running already, wherever it lies.
    if (name === process.execPath) return name;
    const within = (folders: string[]) =>
      (name.includes("/") ? [resolve("/", name)] : folders.map((folder) => `${folder}/${name}`)).filter(isProgram);
    const found = within(this.#folders).find((file) => !this.#writableFolderOf(file));
    if (found) return found;
    const [refused] = within(this.#given);
    if (!refused) throw new PosternError("ENOENT", `${name} is not on the PATH: install it`);
    const folder = this.#writableFolderOf(refused);
    const wayOut = `install ${basename(name)} outside it${folder ? `, or if you trust it, delete ${quote(markOf(folder))}` : ""}`;
    const where = folder ? `${quote(folder)}, which a sandbox could write` : "a project, which a sandbox may write";
    throw new PosternError(
      "untrusted_program",
      `${quote(refused)} is not run, since it comes from ${where}: ${wayOut}`,
    );
  }

  #writableFolderOf(file: string): string | undefined {
    return (this.checker.entrance(file) ?? this.checker.entrance(interpreterOf(file) ?? "/"))?.folder;
  }

  /** The folder itself or, if it has links into a work tree as `npm link` leaves them, a folder of its other programs. */
  #withoutWritable(folder: string): string | undefined {
    try {
      const entries = fs.readdirSync(folder, { withFileTypes: true });
      const writable = this.checker.writableIn(folder, entries);
      if (writable.length === 0) return folder;
      const names = entries.filter((entry) => !writable.includes(entry)).map(({ name }) => name);
      const hash = process
        .getBuiltinModule("crypto")
        .createHash("sha256")
        .update([folder, ...names].join("\0"));
      const copy = join(userFolder("STATE"), "programs", hash.digest("hex").slice(0, 32));
      fs.mkdirSync(copy, { recursive: true, mode: 0o700 });
      const present = new Set(fs.readdirSync(copy));
      for (const name of names) if (!present.has(name)) linkOnce(`${folder}/${name}`, join(copy, name));
      return copy;
    } catch (error) {
      return tolerate(...UNREACHABLE, "EROFS")(error);
    }
  }
}

function linkOnce(target: string, path: string): void {
  try {
    fs.symlinkSync(target, path);
  } catch (error) {
    tolerate("EEXIST")(error);
  }
}
