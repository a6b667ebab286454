import { createHash } from "node:crypto";
import {
  type Dirent,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  type Stats,
  statSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";

const MAX_SMALL_BYTES = 16 * 1024 * 1024;

export const STEP_MS = 12;
const COARSE_STEP_MS = 2000;

/** A file's times move in steps, so a second change this soon after the first might not show. */
export function isFresh({ ctimeMs }: Stats): boolean {
  return Math.abs(Date.now() - ctimeMs) < (ctimeMs % 1000 === 0 ? COARSE_STEP_MS : STEP_MS);
}

export const digest = (content: string | Uint8Array): string =>
  createHash("sha1").update(content).digest("hex").slice(0, 16);

/** Whether `path` is `folder` or lies beneath it. Both are normalised. */
export const isWithin = (folder: string, path: string): boolean =>
  path === folder || path.startsWith(folder === "/" ? "/" : `${folder}/`);

/** The path with every link resolved, also when its end does not exist yet. */
export const realPath = (path: string): string =>
  existsSync(path) ? realpathSync(path) : join(realPath(dirname(path)), basename(path));

/** Undefined for whatever cannot be reached. */
export function statOf(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** Empty when there is no such file. */
export function readSmall(path: string): string {
  const stats = statOf(path);
  return stats?.isFile() && stats.size <= MAX_SMALL_BYTES ? readFileSync(path, "utf8") : "";
}

export function entriesOf(folder: string): Dirent[] {
  try {
    return existsSync(folder) ? readdirSync(folder, { withFileTypes: true }) : [];
  } catch {
    // Git removes a folder as soon as it is empty.
    return [];
  }
}

export const foldersIn = (folder: string): string[] =>
  entriesOf(folder)
    .filter((entry) => entry.isDirectory())
    .map((entry) => join(folder, entry.name));

export const foldersBeneath = (folder: string): string[] => [folder, ...foldersIn(folder).flatMap(foldersBeneath)];

export function readJson<T>(path: string): T | undefined {
  try {
    return JSON.parse(readFileSync(path, "utf8"));
  } catch {
    // A power cut can leave it empty, and each reader can start afresh.
    return undefined;
  }
}

export function writeJson(path: string, value: unknown): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileAtomic.sync(path, JSON.stringify(value), { fsync: false });
}
