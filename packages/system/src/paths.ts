import { existsSync, lchownSync, lstatSync, mkdirSync, readdirSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join } from "node:path";
import { tolerate } from "@postern/protocol";

const XDG_DEFAULTS = { CONFIG: ".config", STATE: ".local/state", CACHE: ".cache" };

/** Linux has a quicker way for each thing in this package. Other systems, such as macOS, take the portable one. */
export const HAS_PROC = existsSync("/proc/self/fd");

/** Postern's folder under one of the user's XDG base folders. */
export function userFolder(kind: keyof typeof XDG_DEFAULTS, env = process.env): string {
  const chosen = env[`XDG_${kind}_HOME`];
  return join(chosen && isAbsolute(chosen) ? chosen : join(homedir(), XDG_DEFAULTS[kind]), "postern");
}

/** Whether `path` is `folder` or lies beneath it. Both are normalised. */
export const isWithin = (folder: string, path: string): boolean =>
  path === folder || path.startsWith(folder === "/" ? "/" : `${folder}/`);

/** The path with every link resolved, also when its end does not exist yet. */
export const realPath = (path: string): string =>
  existsSync(path) ? realpathSync.native(path) : join(realPath(dirname(path)), basename(path));

/** The nearest folder with a `.git`. As in git, another owner's or another disk's does not count. */
export function findTop(workspace: string): string | undefined {
  const { uid, dev } = statSync(workspace);
  for (let folder = workspace; folder === workspace || statSync(folder).dev === dev; folder = dirname(folder)) {
    const found = lstatSync(join(folder, ".git"), { throwIfNoEntry: false });
    if (found) return folder === workspace || found.uid === uid ? folder : undefined;
    if (folder === "/") break;
  }
  return undefined;
}

/**
 * Gives what root has just made to the owner of its folder, whom it must not lock out. A Compose stack's watcher writes
 * the user's records.
 */
export function shareOwner(path: string): void {
  if (process.getuid?.() !== 0) return;
  const { uid, gid } = statSync(dirname(path));
  try {
    if (uid !== 0) lchownSync(path, uid, gid);
  } catch (error) {
    tolerate("EPERM", "EINVAL")(error);
  }
}

/** Makes a folder, and those above it, that only the owner of the nearest existing one can enter. */
export function makeOwnFolder(path: string): void {
  if (existsSync(path)) return;
  makeOwnFolder(dirname(path));
  mkdirSync(path, { recursive: true, mode: 0o700 });
  shareOwner(path);
}

/** A folder that is absent or out of reach, or that another process has just removed, has none. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (existsSync(folder)) tolerate("ENOENT")(error);
    return [];
  }
}
