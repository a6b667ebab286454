import { basename, dirname, join } from "node:path";
import { isWithin, realPath } from "@postern/system";

export const overlap = (one: string, other: string): boolean => isWithin(one, other) || isWithin(other, one);

/** Every real place that following `path` passes through, its end included. */
export function waypoints(path: string): string[] {
  if (path === "/") return [];
  return [...waypoints(dirname(path)), join(realPath(dirname(path)), basename(path)), realPath(path)];
}

/** Brackets and braces alone make no glob: `app/[id]` is a path. */
export const isGlob = (entry: string): boolean => /[*?]/.test(entry);
