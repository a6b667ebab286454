import { fstatSync, type Stats } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { codeOf, PosternError } from "@postern/protocol";
import type { UntrustedFolder } from "@postern/system";
import { BULK, isGitName, isMarkedAsBulk, reasonByName, SNAPSHOT_LIMITS, type SnapshotLimits } from "./bulk.ts";
import { childOf, contentOf, isGone, openInTree, type TreePath, toTreePath } from "./names.ts";
import type { Objects } from "./objects.ts";
import { isRecent, isUnchanged, signatureOf } from "./signature.ts";
import {
  type Entry,
  type FolderRecord,
  kindOf,
  loadListing,
  permissionsOf,
  type Snapshot,
  stampOf,
} from "./snapshot.ts";
import { consultIndex } from "./stat-index.ts";

/** The longest that a scan keeps the thread from signals and heartbeats. */
const TURN_MS = 50;
const UNREADABLE = "not readable";
const OVER_BUDGET = "over the snapshot's limit";

export interface ScanOptions {
  /** The tree's last snapshot. What has not changed since is not read again. */
  previous?: Snapshot | undefined;
  signal?: AbortSignal | undefined;
  limits?: Partial<SnapshotLimits>;
}

class Scan {
  readonly snapshot: Snapshot = { folders: new Map(), leftOut: new Map() };
  readonly #tree: string;
  readonly #top: TreePath;
  readonly #objects: Objects;
  readonly #options: ScanOptions;
  readonly #limits: SnapshotLimits;
  readonly #bytes = { small: 0, large: 0 };
  #names = 0;

  constructor(tree: string, objects: Objects, options: ScanOptions) {
    this.#tree = tree;
    this.#top = toTreePath(tree);
    this.#objects = objects;
    this.#options = options;
    this.#limits = { ...SNAPSHOT_LIMITS, ...options.limits };
  }

  /** Records one folder or leaves it out, and gives the folders in it. */
  record(path: TreePath, vouchesFor: (path: TreePath, folder: FolderRecord) => boolean): TreePath[] {
    const known = this.#options.previous?.folders.get(path);
    const unchanged = known && isUnchanged(path ? `${this.#top}/${path}` : this.#top, known, vouchesFor(path, known));
    const found = unchanged ? known : (this.#reasonToSkip(path, known) ?? this.#enter(path, known));
    if (typeof found === "string") this.snapshot.leftOut.set(path, found);
    if (typeof found !== "object") return [];
    this.snapshot.folders.set(path, found);
    this.#names += found.files.split("/").length + found.folders.length;
    return found.folders.map((name) => childOf(path, name));
  }

  #reasonToSkip(path: TreePath, known: FolderRecord | undefined): string | undefined {
    if (known) return undefined;
    const tooMuch = this.#names > this.#limits.names || path.length > this.#limits.pathBytes;
    return reasonByName(path.slice(path.lastIndexOf("/") + 1)) ?? (tooMuch ? OVER_BUDGET : undefined);
  }

  #enter(path: TreePath, known: FolderRecord | undefined): FolderRecord | string | undefined {
    try {
      using folder = openInTree(this.#tree, path);
      // Or a run could hide its edits by dropping a marker next to them.
      if (path && !known && isMarkedAsBulk((name) => folder.stat(name))) return BULK;
      if (fstatSync(folder.fd).size > this.#limits.folderBytes) return OVER_BUDGET;
      return this.#record(folder, path, known);
    } catch (error) {
      // Only a fault of the tree is passed over. One of the store, such as a full disk, fails the snapshot.
      const { path: place } = error as NodeJS.ErrnoException;
      if (place === undefined || place.startsWith(this.#objects.folder)) throw error;
      if (isGone(error)) return undefined;
      if (codeOf(error) === "EACCES") return UNREADABLE;
      throw error;
    }
  }

  #record(folder: UntrustedFolder, path: TreePath, known: FolderRecord | undefined): FolderRecord {
    const now = Date.now();
    const own = fstatSync(folder.fd);
    const earlier = loadListing(this.#objects, known);
    const [all, folders, files] = [[own], [] as string[], new Map<string, Entry>()];
    for (const name of folder.list().sort()) {
      const stats = path === "" && isGitName(name) ? undefined : folder.stat(name);
      if (stats?.isDirectory()) folders.push(name);
      else if (stats) {
        const entry = this.#entry(folder, name, stats, earlier.get(name), now);
        if (entry) all.push(stats);
        if (entry) files.set(name, entry);
      }
    }
    return {
      ...permissionsOf(own),
      listing: this.#objects.putJson([...files]),
      files: [...files.keys()].join("/"),
      folders,
      stamp: stampOf(own),
      unsaved: [...files].flatMap(([name, { leftOut }]) => (leftOut ? [[name, leftOut] as [string, string]] : [])),
      signature: all.some((stats) => isRecent(stats, now)) ? "" : signatureOf(all),
    };
  }

  #entry(
    folder: UntrustedFolder,
    name: string,
    stats: Stats,
    earlier: Entry | undefined,
    now: number,
  ): Entry | undefined {
    const [kind, stamp, { size }] = [kindOf(stats), stampOf(stats), stats];
    if (!kind) return undefined;
    if (earlier?.stamp === stamp && !earlier.recent) return earlier;
    const entry: Entry = { kind, ...permissionsOf(stats), size, stamp, ...(isRecent(stats, now) && { recent: true }) };
    if (size > this.#limits.fileBytes) return { ...entry, leftOut: "too large" };
    const budget = size > this.#limits.smallFileBytes ? "large" : "small";
    // What has a copy keeps having one, so that junk cannot stop an edit from being undone.
    if (this.#bytes[budget] + size > this.#limits.newBytes * (earlier?.id ? 2 : 1)) {
      return { ...entry, leftOut: OVER_BUDGET };
    }
    let bytes: Buffer;
    try {
      bytes = contentOf(folder, name, stats);
    } catch (error) {
      return isGone(error) ? undefined : { ...entry, leftOut: UNREADABLE };
    }
    this.#bytes[budget] += size;
    return { ...entry, id: this.#objects.put(bytes) };
  }
}

/** Copies the tree's files, links and modes into `objects`. `tree` is a real path. */
export async function takeSnapshot(tree: string, objects: Objects, options: ScanOptions = {}): Promise<Snapshot> {
  const scan = new Scan(tree, objects, options);
  scan.snapshot.index = options.previous?.index;
  const vouchesFor = await consultIndex(tree, objects, options.previous?.index);
  // Breadth first, so that what a limit leaves out is the deepest.
  const queue: TreePath[] = [""];
  let turnBegan = performance.now();
  for (const path of queue) {
    for (const folder of scan.record(path, vouchesFor)) queue.push(folder);
    if (performance.now() - turnBegan < TURN_MS) continue;
    await setImmediate();
    options.signal?.throwIfAborted();
    turnBegan = performance.now();
  }
  if (scan.snapshot.folders.has("")) return scan.snapshot;
  throw new PosternError("unsupported", `the top of the work tree is ${scan.snapshot.leftOut.get("") ?? "gone"}`);
}
