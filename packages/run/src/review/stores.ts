import { readdirSync, rmdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { tolerate } from "@postern/protocol";
import { keepSnapshots } from "@postern/work-tree";
import { isRunning, lastActive, type RecordedRun, Store } from "./store.ts";

const KEPT_RUNS = 20;
const KEPT_MS = 14 * 24 * 60 * 60 * 1000;

/** The snapshots of one work tree. */
export interface StoredSnapshots {
  path: string;
  /** Undefined if its first snapshot was cut short. */
  workspace: string | undefined;
  runs: number;
  bytes: number;
  lastUsed: Date;
  inUse: boolean;
}

const bytesIn = (folder: string): number =>
  readdirSync(folder, { recursive: true, encoding: "utf8" }).reduce(
    (sum, name) => sum + (statSync(join(folder, name), { throwIfNoEntry: false })?.blocks ?? 0) * 512,
    0,
  );

export const listSnapshots = (): StoredSnapshots[] =>
  Store.all().map((store) => {
    const { path } = store;
    const runs = store.runs();
    const lastUsed = runs[0] ? new Date(lastActive(runs[0])) : statSync(path).mtime;
    const [workspace, inUse] = [runs[0]?.workspace, runs.some(isRunning)];
    return { path, workspace, runs: runs.length, bytes: bytesIn(path), lastUsed, inUse };
  });

/** Forgets the runs that `choose` picks and deletes what only they needed. Returns whether the store is now empty. */
async function forget(store: Store, choose: (runs: RecordedRun[]) => RecordedRun[]): Promise<boolean> {
  const emptied = await store.locked(() => {
    for (const run of choose(store.runs())) store.forget(run);
    const kept = store.runs().flatMap(({ before, after }) => (after ? [before, after] : before));
    if (kept.length > 0) keepSnapshots(store.objects, kept);
    else
      for (const name of ["runs", "objects", "git"]) rmSync(join(store.path, name), { recursive: true, force: true });
    return kept.length === 0;
  });
  try {
    if (emptied) for (const path of [join(store.path, "locks"), store.path]) rmdirSync(path);
  } catch (error) {
    // A new run has come to use it, or another process has removed it.
    tolerate("ENOTEMPTY", "EEXIST", "ENOENT")(error);
  }
  return emptied;
}

/** Removes a work tree's snapshots, unless a run is using them. Returns whether it did. */
export const removeSnapshots = (path: string): Promise<boolean> =>
  forget(new Store(path), (runs) => (runs.some(isRunning) ? [] : runs));

const expired = (runs: RecordedRun[]): RecordedRun[] =>
  runs.filter((run, place) => !isRunning(run) && (place >= KEPT_RUNS || Date.now() - lastActive(run) > KEPT_MS));

/** In every work tree, so that one that is never used again does not keep its secrets for good. */
export async function expireSnapshots(): Promise<void> {
  // A store that is damaged, or from a newer Postern, is left as it is.
  await Promise.allSettled(
    Store.all().map(async (store) => {
      const runs = store.runs();
      const unused = runs.length === 0 && Date.now() - statSync(store.path).mtimeMs > KEPT_MS;
      if (unused || expired(runs).length > 0) await forget(store, expired);
    }),
  );
}
