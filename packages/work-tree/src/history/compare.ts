import { childOf, type TreePath } from "./names.ts";
import type { Objects } from "./objects.ts";
import { type Entry, loadListing, permissionsOf, type Snapshot } from "./snapshot.ts";

/** A name that differs. A side is absent where the name was. */
export interface Change {
  path: TreePath;
  before?: Entry | undefined;
  after?: Entry | undefined;
}

export function isSame(one: Entry | undefined, other: Entry | undefined): boolean {
  if (!one || !other) return one === other;
  if (one.kind !== other.kind) return false;
  if (one.kind === "folder") return Boolean(one.leftOut) || (!other.leftOut && one.mode === other.mode);
  return one.mode === other.mode && (one.id && other.id ? one.id === other.id : one.stamp === other.stamp);
}

/** Whether a snapshot holds both sides of the change, so that it can be shown, undone and redone. */
export const isRecorded = ({ before, after }: Change): boolean => !before?.leftOut && !after?.leftOut;

function folderEntry(snapshot: Snapshot, path: TreePath): Entry | undefined {
  const [record, leftOut] = [snapshot.folders.get(path), snapshot.leftOut.get(path)];
  if (record) return { kind: "folder", size: 0, ...permissionsOf(record) };
  return leftOut ? { kind: "folder", size: 0, mode: 0, uid: 0, gid: 0, leftOut } : undefined;
}

/** What differs between two snapshots of a tree, each folder before what is in it. */
export function compareSnapshots(objects: Objects, earlier: Snapshot, later: Snapshot): Change[] {
  const changes: Change[] = [];
  // In a folder that could not be entered afterwards, anything may have changed, and its old contents are still wanted.
  function compare(folder: TreePath, leftOut = later.leftOut.get(folder)): void {
    if (earlier.leftOut.has(folder)) return;
    const [one, other] = [earlier.folders.get(folder), later.folders.get(folder)];
    const differ = one?.listing !== other?.listing;
    const [was, is] = [
      loadListing(objects, differ ? one : undefined),
      loadListing(objects, differ ? other : undefined),
    ];
    const folders = new Set([...(one?.folders ?? []), ...(other?.folders ?? [])]);
    for (const name of [...new Set([...was.keys(), ...is.keys(), ...folders])].sort()) {
      const path = childOf(folder, name);
      const before = was.get(name) ?? folderEntry(earlier, path);
      const unknown = before && leftOut && !before.leftOut ? { ...before, id: undefined, stamp: "", leftOut } : before;
      const after = leftOut ? unknown : (is.get(name) ?? folderEntry(later, path));
      if (!isSame(before, after)) changes.push({ path, before, after });
      if (folders.has(name)) compare(path, leftOut);
    }
  }
  compare("");
  return changes;
}
