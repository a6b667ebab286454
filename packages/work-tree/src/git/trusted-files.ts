import { createHash } from "node:crypto";
import { type Dirent, existsSync, readdirSync, readFileSync, type Stats, statSync } from "node:fs";
import { join } from "node:path";
import { debugFailure } from "@postern/protocol";

const MAX_SMALL_BYTES = 16 * 1024 * 1024;

export const STEP_MS = 12;
const COARSE_STEP_MS = 2000;

/** A file's times move in steps, so a second change this soon after the first might not show. */
export function isFresh({ ctimeMs }: Stats): boolean {
  return Math.abs(Date.now() - ctimeMs) < (ctimeMs % 1000 === 0 ? COARSE_STEP_MS : STEP_MS);
}

export const digest = (content: string | Uint8Array): string =>
  createHash("sha1").update(content).digest("hex").slice(0, 16);

/** Undefined for whatever cannot be reached. */
export function statOf(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch (error) {
    return debugFailure("looking at a file of git's")(error);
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
  } catch (error) {
    // Git removes a folder as soon as it is empty.
    return debugFailure("listing a folder of git's")(error) ?? [];
  }
}

export const foldersIn = (folder: string): string[] =>
  entriesOf(folder)
    .filter((entry) => entry.isDirectory())
    .map((entry) => join(folder, entry.name));

export const foldersBeneath = (folder: string): string[] => [folder, ...foldersIn(folder).flatMap(foldersBeneath)];
