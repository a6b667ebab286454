import { readdirSync, readlinkSync, statSync } from "node:fs";
import { debugFailure } from "@postern/protocol";
import { HAS_PROC } from "@postern/system";
import { type Content, readAt } from "./content.ts";
import type { Side } from "./side.ts";
import type { Difference } from "./survey.ts";
import type { TreePath } from "./tree-path.ts";

const HEADER = Buffer.from("SQLite format 3\0");
const SIDECAR = /-(wal|shm|journal)$/;
const SMALLEST_PAGE = 512;
/** The namespace of the machine itself, from which every process can be seen. */
const FIRST_PID_NAMESPACE = "pid:[4026531836]";

export function isDatabase({ kind, size, bytes, fd }: Content): boolean {
  if (kind !== "file" || size === 0 || size % SMALLEST_PAGE !== 0) return false;
  return HEADER.equals(bytes?.subarray(0, HEADER.length) ?? readAt(fd as number, Buffer.alloc(HEADER.length), 0));
}

export function holdsDatabase(side: Side, path: TreePath): boolean {
  const found = side.find(path);
  // SQLite makes its journal before it writes the first page.
  if (found?.kind !== "file" || found.size % SMALLEST_PAGE !== 0) return false;
  using content = side.read(path, true);
  return found.size === 0 ? side.find(`${path}-journal`) !== undefined : isDatabase(content);
}

/** The differences in a database and its sidecars, by the database's path. One with no sidecar among them is not here. */
export function withSidecars(differences: Difference[]): Map<TreePath, Difference[]> {
  const units = new Map<TreePath, Difference[]>();
  for (const { path } of differences) if (SIDECAR.test(path)) units.set(path.replace(SIDECAR, ""), []);
  if (units.size > 0) for (const one of differences) units.get(one.path.replace(SIDECAR, ""))?.push(one);
  return units;
}

/** Every file that another process has open, by device and inode. Another user's processes are closed to the look. */
function openFiles(): Set<string> {
  const files = new Set<string>();
  for (const pid of HAS_PROC ? readdirSync("/proc") : []) {
    if (!/^\d+$/.test(pid)) continue;
    try {
      for (const fd of readdirSync(`/proc/${pid}/fd`)) {
        const stats = statSync(`/proc/${pid}/fd/${fd}`, { throwIfNoEntry: false });
        if (stats?.isFile()) files.add(`${stats.dev} ${stats.ino}`);
      }
    } catch (error) {
      debugFailure("listing a process's files")(error);
    }
  }
  return files;
}

/** Tells, for one pass of the sync, which databases are open. */
export class OpenDatabases {
  #files: Set<string> | undefined;

  /** `unseen`: processes that this one cannot see may use it, so a sidecar counts as a sign of one. */
  has(side: Side, path: TreePath, unseen: boolean): boolean {
    const stats = side.find(path) && statSync(side.placeOf(path), { throwIfNoEntry: false });
    if (!stats) return false;
    if (unseen && (side.find(`${path}-shm`) || side.find(`${path}-journal`)?.size)) return true;
    this.#files ??= openFiles();
    return this.#files.has(`${stats.dev} ${stats.ino}`);
  }
}

export const seesEveryProcess = (): boolean => HAS_PROC && readlinkSync("/proc/self/ns/pid") === FIRST_PID_NAMESPACE;
