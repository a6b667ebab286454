import * as fs from "node:fs";
import { codeOf, messageOf, PosternError } from "@postern/protocol";
import type { UntrustedFolder } from "@postern/system";
import { type Change, isSame } from "./compare.ts";
import { contentOf, isGone, openInTree, type TreePath } from "./names.ts";
import { idOf, type Objects } from "./objects.ts";
import { type Entry, kindOf, permissionsOf, stampOf } from "./snapshot.ts";

export interface Restored {
  done: Change[];
  /** Left as they are, each with the reason. */
  refused: [TreePath, string][];
}

const CHANGED = "it was changed again since";
const refusal = (reason: string) => new PosternError("denied", reason);
const isFolder = (entry: Entry | undefined) => entry?.kind === "folder";
const asRoot = () => process.getuid?.() === 0;

function split(path: TreePath): [parent: TreePath, name: string] {
  const slash = path.lastIndexOf("/");
  return [path.slice(0, Math.max(0, slash)), path.slice(slash + 1)];
}

/** What is at the path now. A file is read only if it could be one of the change's sides. */
function current(tree: string, { path, before, after }: Change): Entry | undefined {
  const [parent, name] = split(path);
  try {
    using folder = openInTree(tree, parent);
    const stats = folder.stat(name);
    const kind = stats && kindOf(stats);
    if (!stats || !kind) return undefined;
    const entry: Entry = { kind, size: stats.size, stamp: stampOf(stats), ...permissionsOf(stats) };
    const comparable = [before, after].some((side) => side?.id && side.kind === kind && side.size === stats.size);
    return comparable ? { ...entry, id: idOf(contentOf(folder, name, stats)) } : entry;
  } catch (error) {
    if (isGone(error)) return undefined;
    throw error;
  }
}

/** Works on a name in its folder, which is opened up meanwhile if it is read-only. */
function inFolder(tree: string, path: TreePath, work: (folder: UntrustedFolder, name: string) => void): void {
  const [parent, name] = split(path);
  using folder = openInTree(tree, parent);
  const { mode } = fs.fstatSync(folder.fd);
  const readOnly = !(mode & 0o200);
  if (readOnly) fs.fchmodSync(folder.fd, mode | 0o200);
  try {
    work(folder, name);
  } finally {
    if (readOnly) fs.fchmodSync(folder.fd, mode);
  }
}

/** The owner goes first, since setting it clears the set-id bits. */
function setPermissions(fd: number, { mode, uid, gid }: Entry): void {
  if (asRoot()) fs.fchownSync(fd, uid, gid);
  fs.fchmodSync(fd, mode);
}

/** Makes a file or link under another name and renames it, which replaces a link and never follows one. */
function place(folder: UntrustedFolder, name: string, entry: Entry, bytes: Buffer): void {
  folder.replace(name, (draft) => {
    if (entry.kind === "link") {
      folder.symlink(bytes, draft);
      if (asRoot()) folder.at(draft, (at) => fs.lchownSync(at, entry.uid, entry.gid));
      return;
    }
    const fd = folder.create(draft);
    try {
      fs.writeFileSync(fd, bytes);
      setPermissions(fd, entry);
    } finally {
      fs.closeSync(fd);
    }
  });
}

/** Whether there is work to do. Throws if doing it would destroy something that no snapshot holds. */
function isDue(now: Entry | undefined, { before, after }: Change): boolean {
  if (isSame(before, now)) return false;
  if (before?.leftOut) throw refusal(`the snapshot has no copy of it (${before.leftOut})`);
  // An undo that was cut short may have removed the one kind, and not yet made the other.
  if (!now && (after?.leftOut || isFolder(before) !== isFolder(after))) return true;
  if (after?.leftOut) throw refusal(`what is there now has no copy (${after.leftOut}), so move it away first`);
  if (isSame(after, now)) return true;
  throw refusal(CHANGED);
}

function clear(tree: string, change: Change): void {
  const now = current(tree, change);
  if (!now || !isDue(now, change)) return;
  inFolder(tree, change.path, (folder, name) => (isFolder(now) ? folder.rmdir(name) : folder.unlink(name)));
}

function bringBack(tree: string, objects: Objects, change: Change, entry: Entry): void {
  const now = current(tree, change);
  if (!isDue(now, change)) return;
  const { id } = entry;
  inFolder(tree, change.path, (folder, name) => {
    if (id) place(folder, name, entry, objects.get(id));
    else if (!now) folder.mkdir(name, 0o700);
  });
  if (id) return;
  using made = openInTree(tree, change.path);
  setPermissions(made.fd, entry);
}

function reasonOf(error: unknown): string {
  if (error instanceof PosternError) return messageOf(error);
  if (codeOf(error) === "ENOTEMPTY") return "it is a folder that still holds something";
  if (isGone(error)) return "its folder has gone, or has become a link or a file";
  return `it cannot be read or written (${codeOf(error)})`;
}

/**
 * Takes each path from its `after` back to its `before`, unless it is by now neither. So nothing is lost, the same call
 * finishes one that was cut short, and the call with the sides swapped takes it back.
 */
export function restore(tree: string, objects: Objects, changes: Change[]): Restored {
  const refused = new Map<TreePath, string>();
  const attempt = (change: Change, step: () => unknown) => {
    try {
      return !refused.has(change.path) && step();
    } catch (error) {
      refused.set(change.path, reasonOf(error));
      return false;
    }
  };
  const due = changes.filter((change) => attempt(change, () => isDue(current(tree, change), change)));
  for (const change of due.toReversed()) {
    const { before, after } = change;
    if (!before || isFolder(before) !== isFolder(after)) attempt(change, () => clear(tree, change));
  }
  for (const change of due) {
    const { before } = change;
    if (before) attempt(change, () => bringBack(tree, objects, change, before));
  }
  return { done: due.filter(({ path }) => !refused.has(path)), refused: [...refused] };
}
