import { createHash } from "node:crypto";
import type { Stats } from "node:fs";
import { NOTHING, type Version } from "./verdict.ts";

/** One name in a tree. FIFOs, sockets and devices have no contents, and count as absent. */
export interface Entry {
  kind: "file" | "link" | "folder";
  mode: number;
  size: number;
  /** The SHA-256 of a file's bytes, or of a link's target. */
  id?: string | undefined;
}

/** An entry as it lies on a disk now. */
export interface Found extends Entry {
  /** Changes whenever the file does. */
  stamp: number;
  /** A second write this soon after the first might leave the same stamp. */
  young: boolean;
  ino: number;
  mtimeMs: number;
}

/** No file has this stamp, so one that is given it is read again. */
export const UNKNOWN_STAMP = 0;

const TICK_MS = 25;
const COARSE_TICK_MS = 2000;

export const idOf = (bytes: Uint8Array): string => createHash("sha256").update(bytes).digest("hex");

export function kindOf(stats: Stats): Entry["kind"] | undefined {
  if (stats.isFile()) return "file";
  if (stats.isDirectory()) return "folder";
  return stats.isSymbolicLink() ? "link" : undefined;
}

/** A number, since a large tree has hundreds of thousands. A process can set a file's mtime, but not its ctime. */
export function stampOf({ ino, size, mode, mtimeMs, ctimeMs }: Stats): number {
  let [high, low] = [mode, 1];
  for (const field of [ino, size, mtimeMs * 4096, ctimeMs * 4096]) {
    high = Math.imul(high ^ (field >>> 0), 0x9e3779b1) + ((field / 2 ** 32) >>> 0);
    low = Math.imul(low ^ (field >>> 0) ^ (high >>> 15), 0x85ebca6b) + ((field / 2 ** 32) >>> 0);
  }
  return (high >>> 12) * 2 ** 32 + (low >>> 0) + 1;
}

export function foundFrom(stats: Stats): Found | undefined {
  const [kind, { ino, mtimeMs }] = [kindOf(stats), stats];
  if (!kind) return undefined;
  const young = Math.abs(Date.now() - mtimeMs) < (stats.ctimeMs % 1000 ? TICK_MS : COARSE_TICK_MS);
  const [mode, size] = [kind === "link" ? 0 : stats.mode & 0o777, kind === "folder" ? 0 : stats.size];
  return { kind, mode, size, id: undefined, stamp: stampOf(stats), young, ino, mtimeMs };
}

/** The stamp by which a file can be known again without reading it. */
export const lastingStamp = (found: Found | undefined): number => (found && !found.young ? found.stamp : UNKNOWN_STAMP);

export function versionOf(entry: (Entry & { stamp?: number }) | undefined): Version {
  if (!entry) return NOTHING;
  const { kind, mode, size, id, stamp } = entry;
  // Joined, since a sum of strings is kept as a tree of them.
  return (kind === "folder" ? [kind, mode] : [kind, mode, size, id ?? `?${stamp}`]).join(" ");
}

export function entryOf(version: Version): Entry | undefined {
  if (version === NOTHING) return undefined;
  const [kind, mode, size = 0, id] = version.split(" ");
  return { kind: kind as Entry["kind"], mode: Number(mode), size: Number(size), id: id?.[0] === "?" ? undefined : id };
}

/** Without what only holds for one disk. */
export const plainEntry = ({ kind, mode, size, id }: Entry): Entry => ({ kind, mode, size, id });
