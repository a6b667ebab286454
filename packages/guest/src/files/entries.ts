import { chmodSync, lstatSync, readdirSync, type Stats } from "node:fs";
import { lstat, readdir, readlink, rmdir, unlink } from "node:fs/promises";
import { debugFailure, tolerate } from "@postern/protocol";
import { smallText } from "../small-files.ts";

const BATCH = 64;

export function typeOf(stats: Stats): string {
  if (stats.isFile()) return "file";
  if (stats.isDirectory()) return "directory";
  return stats.isSymbolicLink() ? "symlink" : "other";
}

/** The sandbox's users, by id. */
function userNames(): Map<number, string | undefined> {
  const users = [...smallText("/etc/passwd").matchAll(/^([^:\n]+):[^:\n]*:(\d+):/gm)];
  return new Map(users.reverse().map(([, name, uid]) => [Number(uid), name]));
}

const describe = (stats: Stats, users: ReturnType<typeof userNames>, linkTarget: string | undefined) => ({
  type: typeOf(stats),
  size: stats.size,
  mode: stats.mode & 0o7777,
  modifiedMs: stats.mtimeMs,
  uid: stats.uid,
  gid: stats.gid,
  owner: users.get(stats.uid) ?? `${stats.uid}`,
  linkTarget,
});

// Names are handled as bytes, since they need not be UTF-8.
const inside = (folder: string | Buffer, name: Buffer): Buffer =>
  Buffer.concat([Buffer.from(folder), Buffer.from("/"), name]);

const unlessGone = tolerate("ENOENT", "ENOTDIR");

async function inBatches<T>(names: Buffer[], stopped: AbortSignal, each: (name: Buffer) => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  for (let at = 0; at < names.length; at += BATCH) {
    stopped.throwIfAborted();
    results.push(...(await Promise.all(names.slice(at, at + BATCH).map(each))));
  }
  return results;
}

export const stat = async (place: string, linkTarget: string | undefined): Promise<object> =>
  describe(await lstat(place), userNames(), linkTarget);

export const exists = async (place: string): Promise<boolean> => (await lstat(place).catch(unlessGone)) !== undefined;

/** In the order of the names' bytes, whatever the locale. */
export async function list(place: string, stopped: AbortSignal): Promise<object[]> {
  const names = (await readdir(place, "buffer")).sort(Buffer.compare);
  const users = userNames();
  const entries = await inBatches(names, stopped, async (name) => {
    const stats = await lstat(inside(place, name)).catch(unlessGone);
    const link = stats?.isSymbolicLink()
      ? readlink(inside(place, name)).catch(tolerate("ENOENT", "EINVAL"))
      : undefined;
    return stats ? [{ name: name.toString(), ...describe(stats, users, await link) }] : [];
  });
  return entries.flat();
}

/** Removes the entry unless it is a folder. Returns whether it is one. */
async function unlinkUnlessFolder(place: string | Buffer): Promise<boolean> {
  const stats = await lstat(place).catch(unlessGone);
  if (stats && !stats.isDirectory()) await unlink(place).catch(unlessGone);
  return stats?.isDirectory() === true;
}

async function removeFolder(place: string | Buffer, stopped: AbortSignal): Promise<void> {
  const children = ((await readdir(place, "buffer").catch(unlessGone)) ?? []).map((name) => inside(place, name));
  const areFolders = await inBatches(children, stopped, unlinkUnlessFolder);
  for (const [index, child] of children.entries()) if (areFolders[index]) await removeFolder(child, stopped);
  await rmdir(place).catch(unlessGone);
}

/** Unlike `fs.rm`, this can be stopped half-way. */
export async function remove(place: string, stopped: AbortSignal): Promise<void> {
  if (await unlinkUnlessFolder(place)) await removeFolder(place, stopped);
}

/** Lets a folder be emptied although it holds read-only ones. Follows no link, and leaves a file alone. */
export function openUp(place: string): void {
  try {
    if (!lstatSync(place).isDirectory()) return;
    chmodSync(place, 0o700);
    for (const entry of readdirSync(place, { withFileTypes: true })) {
      if (entry.isDirectory()) openUp(`${place}/${entry.name}`);
    }
  } catch (error) {
    // The removal takes what it can.
    debugFailure("making a folder writable")(error);
  }
}
