import { createHash } from "node:crypto";
import { lstatSync, type Stats } from "node:fs";
import { tolerate } from "@postern/protocol";
import { GONE } from "@postern/system";
import { onDisk, type TreePath } from "./names.ts";
import { type FolderRecord, stampOf } from "./snapshot.ts";

/** A file's times move in ticks: a few milliseconds, or up to two seconds where they have no fraction. */
export const isRecent = ({ ctimeMs }: Stats, now: number): boolean => now - ctimeMs < (ctimeMs % 1000 ? 25 : 2000);

/** Changes when any of these files does. A process can set a file's mtime, but not its ctime. */
export function signatureOf(all: Stats[]): string {
  const numbers = new Float64Array(all.length * 5);
  let at = 0;
  for (const stats of all) {
    numbers[at++] = stats.ino;
    numbers[at++] = stats.size;
    numbers[at++] = stats.mode;
    numbers[at++] = stats.mtimeMs;
    numbers[at++] = stats.ctimeMs;
  }
  return createHash("sha256").update(numbers).digest("base64");
}

/**
 * Whether a folder and the files in it are as they were. This is all the work of a repeated snapshot, so it uses whole
 * paths, which take half the time of an open folder's. It opens nothing, and a link swapped in can only make it false.
 */
export function isUnchanged(
  path: TreePath,
  { files, signature, stamp }: FolderRecord,
  filesVouchedFor: boolean,
): boolean {
  if (!signature) return false;
  try {
    const all = [lstatSync(onDisk(path))];
    if (!all[0]?.isDirectory()) return false;
    if (filesVouchedFor) return stampOf(all[0]) === stamp;
    if (files) for (const name of files.split("/")) all.push(lstatSync(onDisk(`${path}/${name}`)));
    return signatureOf(all) === signature;
  } catch (error) {
    return tolerate(...GONE, "EACCES", "ENAMETOOLONG")(error) ?? false;
  }
}
