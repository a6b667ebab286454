import * as fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { codeOf, PosternError, quote, tolerate } from "@postern/protocol";
import { isWithin, realPath, userFolder } from "./paths.ts";
import { UntrustedFolder } from "./untrusted-folder.ts";

const { O_RDONLY, O_WRONLY, O_APPEND, O_CREAT, O_NOCTTY } = fs.constants;
const MARK = ".sandbox-writable";
const MAX_LINKS = 40;
/** A mark on these would stop every later command, in any project. */
const SYSTEM_PROGRAMS = ["/usr/bin", "/usr/local/bin"];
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
    if (SYSTEM_PROGRAMS.some((folder) => isWithin(path, folder))) {
      const fault = `${quote(path)} holds the system's programs, so no sandbox may write it`;
      throw new PosternError("invalid_config", `${fault}: cd into a project's folder, or mount it read-only`);
    }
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

/** One name on the way, by its real path. */
interface Step {
  path: string;
  parent: Step | undefined;
  children?: Map<string, Step>;
  /** Whether there is a mark at it or beneath it. */
  leadsToMark: boolean;
  marked: boolean;
  target: string | undefined;
}

/** Follows paths as the kernel does, to see whether a sandbox has a say in where they lead. It remembers each step. */
export class PathChecker {
  readonly #marks = marksFolder();
  readonly #root: Step = { path: "", parent: undefined, leadsToMark: true, marked: false, target: undefined };

  entrance(path: string): Entrance | undefined {
    const end = this.#follow(this.#root, path);
    return "names" in end ? end : undefined;
  }

  /** Those of a folder's entries that lead where a sandbox can write. /usr/bin has hundreds of links, so it spares calls. */
  writableIn(folder: string, entries: fs.Dirent[]): fs.Dirent[] {
    const step = this.#follow(this.#root, folder);
    if ("names" in step) return entries;
    const suspects = entries.filter((entry) => step.leadsToMark || entry.isSymbolicLink());
    const links = new Set(suspects.filter((entry) => entry.isSymbolicLink()).map(({ name }) => name));
    return suspects.filter(({ name }) => {
      const { marked, target } = this.#step(step, name, links.has(name));
      const endsHere = !step.leadsToMark && target !== undefined && !target.includes("/") && !links.has(target);
      return marked || (!endsHere && "names" in this.#follow(step, name));
    });
  }

  #follow(start: Step, path: string): Step | Entrance {
    let [folder, names] = [start, path.split("/")];
    for (let links = 0; names.length > 0 && links <= MAX_LINKS; ) {
      const name = names.shift();
      if (name === "..") folder = folder.parent ?? folder;
      if (!name || name === "." || name === "..") continue;
      const next = this.#step(folder, name);
      if (next.marked) return { folder: next.path, names: names.filter(Boolean) };
      if (next.target === undefined) folder = next;
      else {
        links++;
        names = next.target.split("/").concat(names);
        if (next.target.startsWith("/")) folder = this.#root;
      }
    }
    return folder;
  }

  #step(parent: Step, name: string, isLink?: boolean): Step {
    parent.children ??= new Map();
    const known = parent.children.get(name);
    if (known) return known;
    const path = `${parent.path}/${name}`;
    const isOwn = parent.leadsToMark && [...ownMarks].some((mark) => isWithin(path, mark));
    const leadsToMark = isOwn || (parent.leadsToMark && fs.existsSync(this.#marks + path));
    const marked = leadsToMark && (ownMarks.has(path) || fs.existsSync(`${this.#marks}${path}/${MARK}`));
    const target = (isLink ?? lstatOf(path)?.isSymbolicLink()) ? fs.readlinkSync(path) : undefined;
    const step = { path, parent, leadsToMark, marked, target };
    parent.children.set(name, step);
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
