import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";

/** Whether `path` is `folder` or lies beneath it. Both are absolute and normalised. */
export const isWithin = (folder: string, path: string): boolean =>
  path === folder || path.startsWith(folder === "/" ? "/" : `${folder}/`);

export const overlap = (one: string, other: string): boolean => isWithin(one, other) || isWithin(other, one);

/** The path with every link resolved, also when its end does not exist yet. */
export const realPath = (path: string): string =>
  existsSync(path) ? realpathSync.native(path) : join(realPath(dirname(path)), basename(path));

/** Every real place that following `path` passes through, its end included. */
export function waypoints(path: string): string[] {
  if (path === "/") return [];
  return [...waypoints(dirname(path)), join(realPath(dirname(path)), basename(path)), realPath(path)];
}

/** Brackets and braces alone make no glob: `app/[id]` is a path. */
export const isGlob = (entry: string): boolean => /[*?]/.test(entry);
