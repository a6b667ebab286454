import * as fs from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { codeOf, PosternError, quote, tolerate } from "@postern/protocol";
import { realPath, userFolder } from "./paths.ts";
import { UntrustedFolder } from "./untrusted-folder.ts";

const { O_RDONLY, O_WRONLY, O_APPEND, O_CREAT, O_NOCTTY } = fs.constants;
const MARK = ".sandbox-writable";
const MAX_LINKS = 40;
export const UNREACHABLE = ["ENOENT", "ENOTDIR", "EACCES", "EPERM", "ELOOP", "ENAMETOOLONG"];

/** This process's own marks, which hold even where it has no state folder to write. */
const ownMarks = new Set<string>();

/** The marks mirror the folders' paths, so that a shell can look one up, and two writers need no lock. */
const marksFolder = (): string => join(userFolder("STATE"), "writable-v1");
export const markOf = (folder: string): string => join(marksFolder(), folder, MARK);

function lstatOf(path: string): fs.Stats | undefined {
  try {
    return fs.lstatSync(path, { throwIfNoEntry: false });
  } catch (error) {
    return tolerate(...UNREACHABLE)(error);
  }
}

/** Records for good that a sandbox can write these folders or files. Call it before one can. */
export function markWritable(...paths: string[]): void {
  for (const path of paths.map((given) => realPath(resolve(given)))) {
    ownMarks.add(path);
    if (fs.existsSync(markOf(path))) continue;
    try {
      fs.mkdirSync(dirname(markOf(path)), { recursive: true, mode: 0o700 });
      fs.writeFileSync(markOf(path), "");
      fs.appendFileSync(join(marksFolder(), ".changes"), ".");
    } catch (error) {
      // A service's user may have no home at all.
      if ([...UNREACHABLE, "EROFS"].includes(codeOf(error) ?? "")) continue;
      const fault = `${quote(marksFolder())} cannot be written (${codeOf(error)})`;
      throw new PosternError("invalid_config", `${fault}: set XDG_STATE_HOME to a folder that can`);
    }
  }
}

/** Changes whenever any process adds a mark. */
export const marksRevision = (): string =>
  `${marksFolder()} ${ownMarks.size} ${lstatOf(join(marksFolder(), ".changes"))?.size}`;

/** Where a path first enters what a sandbox can write, and the names that remain from there. */
export interface Entrance {
  folder: string;
  names: string[];
}

/** Follows paths as the kernel does, to see whether a sandbox has a say in where they lead. It remembers each step. */
export class PathChecker {
  readonly #marks = marksFolder();
  readonly #steps = new Map<string, { marked: boolean; target: string | undefined }>();

  entrance(path: string): Entrance | undefined {
    const names = path.split("/");
    let folder = "/";
    for (let links = 0; names.length > 0 && links <= MAX_LINKS; ) {
      const next = join(folder, names.shift() as string);
      const { marked, target } = this.#step(next);
      if (marked) return { folder: next, names: names.filter(Boolean) };
      if (target === undefined) folder = next;
      else {
        links++;
        names.unshift(...target.split("/"));
        if (isAbsolute(target)) folder = "/";
      }
    }
    return undefined;
  }

  #step(path: string) {
    const step = this.#steps.get(path) ?? {
      marked: ownMarks.has(path) || fs.existsSync(`${this.#marks}${path}/${MARK}`),
      target: lstatOf(path)?.isSymbolicLink() ? fs.readlinkSync(path) : undefined,
    };
    this.#steps.set(path, step);
    return step;
  }
}

/** Where a sandbox can write, the path must lead through no link, to a plain file. Elsewhere it may be anything. */
function openNamed(given: string, flags: number): number {
  const entrance = new PathChecker().entrance(resolve(given));
  if (!entrance) return fs.openSync(resolve(given), flags, 0o600);
  const { folder, names } = entrance;
  const [top, path] = names.length > 0 ? [folder, names.join("/")] : [dirname(folder), basename(folder)];
  using tree = new UntrustedFolder(top);
  const fd = tree.open(path, flags);
  const stats = fs.fstatSync(fd);
  if (stats.isFile() && (stats.nlink === 1 || flags === O_RDONLY)) return fd;
  fs.closeSync(fd);
  throw new PosternError("not_a_file", `${quote(given)} is no plain file, and a sandbox can write there: replace it`);
}

/** Opens a file that the user named, for reading. Throws the system's error, or `not_a_file`. */
export const openInputFile = (path: string): number => openNamed(path, O_RDONLY);

/**
 * Opens a file that the user named, for the host to append to or to replace the bytes of. A new file gets mode 0600.
 * Throws `invalid_config`, in which `what` names the file: "the log".
 */
export function openOutputFile(path: string, what: string, { append = true } = {}): number {
  const flags = O_WRONLY | O_CREAT | O_NOCTTY | (append ? O_APPEND : 0);
  try {
    const fd = openNamed(path, flags);
    if (!append && fs.fstatSync(fd).isFile()) fs.ftruncateSync(fd);
    return fd;
  } catch (error) {
    const fault = `${what} ${quote(path)} cannot be opened (${codeOf(error)})`;
    throw new PosternError("invalid_config", `${fault}: name a file that this user can write, and no link`);
  }
}
