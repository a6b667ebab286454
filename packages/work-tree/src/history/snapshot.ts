import type { Stats } from "node:fs";
import { childOf, type TreePath } from "./names.ts";
import type { Objects } from "./objects.ts";

export interface Permissions {
  mode: number;
  uid: number;
  gid: number;
}

/** One name in a tree. FIFOs, sockets and devices have no contents, and count as absent. */
export interface Entry extends Permissions {
  kind: "file" | "link" | "folder";
  size: number;
  /** The object with a file's bytes or a link's target. */
  id?: string | undefined;
  /** Why the contents are not in the snapshot. */
  leftOut?: string;
  /** Changes whenever the file does. */
  stamp?: string;
  /** It was read so soon after a write that another write could have left the same stamp. */
  recent?: boolean;
}

export interface FolderRecord extends Permissions {
  /** The object that holds its files and links, as pairs of a name and an entry. */
  listing: string;
  /** Their names, joined by slashes, so that an unchanged folder is checked without loading the listing. */
  files: string;
  folders: string[];
  /** The files whose contents are left out, each with the reason. */
  unsaved: [name: string, reason: string][];
  /** Of the stamps of the folder and its files. Empty if any is recent. */
  signature: string;
  /** The folder's own, which changes when a name in it comes or goes. */
  stamp: string;
  /** The snapshot's index has its files. */
  indexed?: boolean;
}

export interface Snapshot {
  folders: Map<TreePath, FolderRecord>;
  /** The folders that were not entered, each with the reason. */
  leftOut: Map<TreePath, string>;
  /** The object that lets git tell which files have changed since. */
  index?: string | undefined;
}

export const permissionsOf = ({ mode, uid, gid }: Permissions): Permissions => ({ mode: mode & 0o7777, uid, gid });

export function kindOf(stats: Stats): Entry["kind"] | undefined {
  if (stats.isFile()) return "file";
  if (stats.isDirectory()) return "folder";
  return stats.isSymbolicLink() ? "link" : undefined;
}

export const stampOf = ({ ino, size, mtimeMs, ctimeMs }: Stats): string => `${ino} ${size} ${mtimeMs} ${ctimeMs}`;

export const saveSnapshot = (objects: Objects, { folders, leftOut, index }: Snapshot): string =>
  objects.putJson({ folders: [...folders], leftOut: [...leftOut], index });

export function loadSnapshot(objects: Objects, id: string): Snapshot {
  type Stored = { folders: [TreePath, FolderRecord][]; leftOut: [TreePath, string][]; index?: string };
  const { folders, leftOut, index } = objects.getJson<Stored>(id);
  return { folders: new Map(folders), leftOut: new Map(leftOut), index };
}

export const loadListing = (objects: Objects, folder: FolderRecord | undefined): Map<string, Entry> =>
  new Map(folder && objects.getJson<[string, Entry][]>(folder.listing));

/** Every folder and file whose contents the snapshot lacks, with the reason. */
export const omissionsOf = ({ folders, leftOut }: Snapshot): [TreePath, string][] => [
  ...leftOut,
  ...[...folders].flatMap(([path, { unsaved }]) =>
    unsaved.map(([name, reason]): [TreePath, string] => [childOf(path, name), reason]),
  ),
];

/** Deletes every object that none of these snapshots needs. */
export function keepSnapshots(objects: Objects, ids: string[]): void {
  const needed = new Set(ids);
  for (const id of new Set(ids)) {
    const { folders, index } = loadSnapshot(objects, id);
    if (index) needed.add(index);
    for (const folder of folders.values()) {
      // A file may have the very bytes of a listing, so listings are marked apart.
      if (needed.has(`listed ${folder.listing}`)) continue;
      needed.add(folder.listing).add(`listed ${folder.listing}`);
      for (const entry of loadListing(objects, folder).values()) if (entry.id) needed.add(entry.id);
    }
  }
  objects.keepOnly(needed);
}
