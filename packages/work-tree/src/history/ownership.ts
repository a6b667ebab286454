import { existsSync, lchownSync, mkdirSync, statSync } from "node:fs";
import { dirname } from "node:path";

/** Gives what root has just made to the owner of its folder. A Compose stack's watcher writes the user's records. */
export function shareOwner(path: string): void {
  if (process.getuid?.() !== 0) return;
  const { uid, gid } = statSync(dirname(path));
  if (uid !== 0) lchownSync(path, uid, gid);
}

/** Makes a folder, and those above it, that only the owner of the nearest existing one can enter. */
export function makeOwnFolder(path: string): void {
  if (existsSync(path)) return;
  makeOwnFolder(dirname(path));
  mkdirSync(path, { recursive: true, mode: 0o700 });
  shareOwner(path);
}
