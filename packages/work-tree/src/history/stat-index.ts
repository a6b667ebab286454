// Node takes several times as long as git to look at many files. So a large tree's snapshot also lists their times and
// sizes as a git index, and `diff-files` says which have changed. It reads none of them, and no attributes.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { debugFailure } from "@postern/protocol";
import { Git } from "../git/git.ts";
import { childOf, type TreePath } from "./names.ts";
import type { Objects } from "./objects.ts";
import { type Entry, type FolderRecord, loadListing, type Snapshot } from "./snapshot.ts";

/** Fewer files than this are looked at sooner than git starts. */
const WORTH_INDEXING = 2000;
/** Git compares whole seconds, so a file's times must be well before any later change's. */
const SETTLED_MS = 2000;
const ENTRY_BYTES = 62;
/** Git takes an empty file with any other id for changed, and never looks at the rest. */
const EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";

function numbersOf({ stamp = "" }: Entry) {
  const [ino = 0, size = 0, mtimeMs = 0, ctimeMs = 0] = stamp.split(" ").map(Number);
  return { ino, size, mtimeMs, ctimeMs };
}

/** As gitformat-index(5) lays one out, in version 2. */
function indexEntry([path, entry]: [TreePath, Entry]): Buffer {
  const { ino, size, mtimeMs, ctimeMs } = numbersOf(entry);
  const fileMode = entry.mode & 0o100 ? 0o100755 : 0o100644;
  const mode = entry.kind === "link" ? 0o120000 : fileMode;
  const bytes = Buffer.alloc((ENTRY_BYTES + path.length + 8) & ~7);
  const fields = [ctimeMs / 1000, 0, mtimeMs / 1000, 0, 0, ino, mode, entry.uid, entry.gid, size];
  for (const [at, field] of fields.entries()) bytes.writeUInt32BE(field >>> 0, at * 4);
  bytes.write(EMPTY_BLOB, 40, "hex");
  bytes.writeUInt16BE(path.length, 60);
  bytes.write(path, ENTRY_BYTES, "latin1");
  return bytes;
}

function indexFile(entries: [TreePath, Entry][]): Buffer {
  const header = Buffer.from("DIRC\0\0\0\x02\0\0\0\0");
  header.writeUInt32BE(entries.length, 8);
  const body = Buffer.concat([header, ...entries.sort(([one], [other]) => (one < other ? -1 : 1)).map(indexEntry)]);
  return Buffer.concat([body, createHash("sha1").update(body).digest()]);
}

/** Gives a snapshot a new index, if many of its files are in none. It was begun at `takenAt`. */
export function indexSnapshot(objects: Objects, snapshot: Snapshot, takenAt: number): void {
  const isSettled = (entry: Entry) =>
    Math.max(numbersOf(entry).ctimeMs, numbersOf(entry).mtimeMs) < takenAt - SETTLED_MS;
  const lacking = [...snapshot.folders.values()].filter(({ indexed }) => !indexed);
  if (lacking.reduce((sum, { files }) => sum + files.split("/").length, 0) < WORTH_INDEXING) return;
  const entries: [TreePath, Entry][] = [];
  for (const [path, folder] of snapshot.folders) {
    const files = [...loadListing(objects, folder)];
    const indexed = folder.signature !== "" && files.every(([, entry]) => isSettled(entry));
    snapshot.folders.set(path, { ...folder, indexed });
    if (indexed) for (const [name, entry] of files) entries.push([childOf(path, name), entry]);
  }
  snapshot.index = objects.put(indexFile(entries));
}

/** A repository with nothing in it, and no config. */
function emptyRepository(gitDir: string): Git {
  if (!existsSync(join(gitDir, "HEAD"))) {
    for (const name of ["objects", "refs"]) mkdirSync(join(gitDir, name), { recursive: true });
    writeFileSync(join(gitDir, "HEAD"), "ref: refs/heads/none\n");
  }
  return new Git({ gitDir, ownConfig: true });
}

/** Gives a test of whether the index vouches for a folder's files. Without git, it vouches for none. */
export async function consultIndex(tree: string, objects: Objects, index: string | undefined) {
  const none = () => false;
  // Git would take a missing index for an empty one, in which nothing has changed.
  if (!index || !existsSync(objects.pathOf(index))) return none;
  try {
    const env = { GIT_WORK_TREE: tree, GIT_INDEX_FILE: objects.pathOf(index) };
    const listing = await emptyRepository(join(objects.folder, "../git")).bytes(["diff-files", "--name-only", "-z"], {
      env,
    });
    const paths = listing.toString("latin1").split("\0").slice(0, -1);
    const changed = new Set(paths.map((path) => path.slice(0, Math.max(0, path.lastIndexOf("/")))));
    return (path: TreePath, folder: FolderRecord) => folder.indexed === true && !changed.has(path);
  } catch (error) {
    debugFailure("asking git what has changed")(error);
    return none;
  }
}
