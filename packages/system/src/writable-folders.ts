import * as fs from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { codeOf, messageOf, PosternError, quote, tolerate } from "@postern/protocol";
import { OpenFolder } from "./open-folder.ts";
import { realPath, userFolder } from "./paths.ts";

const { O_WRONLY, O_APPEND, O_CREAT, O_NOFOLLOW, O_NONBLOCK, O_NOCTTY } = fs.constants;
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

function openPlainFile({ folder, names }: Entrance, flags: number): number {
  const steps = [...folder.split("/"), ...names].filter(Boolean);
  const top = folder.split("/").length - 2;
  const name = steps.pop() as string;
  using parent = OpenFolder.open(`/${steps.slice(0, top).join("/")}`).descend(steps.slice(top), (above, step) =>
    above.enter(step),
  );
  const fd = parent.at(name, (place) => fs.openSync(place, flags | O_NOFOLLOW | O_NONBLOCK, 0o600));
  const stats = fs.fstatSync(fd);
  if (stats.isFile() && stats.nlink === 1) return fd;
  fs.closeSync(fd);
  throw new Error("it is no plain file");
}

/**
 * Opens a file that the user named, for the host to append to or to replace the bytes of. Where a sandbox can write,
 * the path must lead through no link, to a plain file. Elsewhere it may be anything, such as /dev/stderr. A new file
 * gets mode 0600. Throws `invalid_config`, in which `what` names the file: "the log".
 */
export function openOutputFile(path: string, what: string, { append = true } = {}): number {
  const flags = O_WRONLY | O_CREAT | O_NOCTTY | (append ? O_APPEND : 0);
  try {
    const entrance = new PathChecker().entrance(resolve(path));
    const fd = entrance ? openPlainFile(entrance, flags) : fs.openSync(resolve(path), flags, 0o600);
    if (!append && fs.fstatSync(fd).isFile()) fs.ftruncateSync(fd);
    return fd;
  } catch (error) {
    const fault = `${what} ${quote(path)} cannot be opened (${codeOf(error) ?? messageOf(error)})`;
    throw new PosternError("invalid_config", `${fault}: name a file that this user can write, and no link`);
  }
}
