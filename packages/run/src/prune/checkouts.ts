import { basename } from "node:path";
import { debuglog } from "node:util";
import { debugFailure, PosternError, quote } from "@postern/protocol";
import { isWithin, realPath } from "@postern/system";
import {
  BranchWork,
  type Checkout,
  checkoutsNamed,
  isAbandoned,
  listCopies,
  listPrivateFolders,
  removeCopy,
  removePrivateFolder,
  type StoredFolder,
} from "@postern/work-tree";
import { stopRun } from "../named/stop.ts";
import { allRuns } from "../runs/find-runs.ts";
import { RunFolder } from "../runs/run-folder.ts";
import type { Kept } from "./homes.ts";
import { diskUsage, type Leftover, type Unsized } from "./leftover.ts";

const STOP_GRACE_MS = 2000;

function nameOf({ path, workspace, branch }: StoredFolder): string {
  if (branch === undefined) return `${workspace} (${basename(path)})`;
  return `${workspace} on ${isAbandoned({ path }) ? "an earlier " : ""}${branch}`;
}

function workIn({ branch, unfinished }: StoredFolder): string {
  const usual =
    branch === undefined
      ? "any stash or git settings made inside"
      : "its conversations, and any changes that were not committed";
  return unfinished ? `any commits that have not come home yet (the next run there brings them), and ${usual}` : usual;
}

/** The checkouts of `--branch`, and the private git folders of other sandboxes. */
export function unusedGitFolders(kept: Kept[], mounted: string[]): Unsized[] {
  // A folder knows when a sandbox is at work in it, but not that one is about to be.
  const starting = allRuns().flatMap(({ state, folder }) => (state === "starting" ? (folder.record?.root ?? []) : []));
  return kept
    .flatMap(({ root }) => (starting.map(realPath).includes(root) ? [] : listPrivateFolders(root)))
    .filter(({ path, inUse }) => !inUse && !mounted.some((source) => isWithin(path, source)))
    .map((folder) => ({
      path: folder.path,
      kind: folder.branch === undefined ? "git folder" : "checkout",
      name: nameOf(folder),
      lastUsed: folder.lastUsed.getTime(),
      holds: workIn(folder),
      remove: () => removePrivateFolder(folder.path),
    }));
}

async function asLeftover(checkout: Checkout): Promise<Leftover> {
  const { path, workspace, branch, lastUsed, inUse, unfinished } = checkout;
  const runs = isAbandoned(checkout)
    ? []
    : allRuns().filter((run) => run.workspace === workspace && run.folder.record?.branch === branch);
  const live = runs.find(({ state }) => state === "starting" || state === "running");
  if (inUse && !live)
    throw new PosternError("denied", `a watcher's sandbox is at work on ${quote(branch)}: close that first`);
  const list = async () => new BranchWork(checkout).uncommittedNames();
  const names = await list().catch((error) => debugFailure("listing uncommitted work")(error) ?? "any that it has");
  const losses = [
    names && `work that is not committed (${names})`,
    unfinished && !inUse && "any commits that have not come home yet",
    live && `the run ${live.name}, which is still going`,
  ];
  return {
    path,
    kind: "checkout",
    name: nameOf(checkout),
    lastUsed: lastUsed.getTime(),
    bytes: await diskUsage([path]),
    holds: losses.filter(Boolean).join(", and ") || undefined,
    async remove() {
      for (const { folder } of runs) await stopRun(folder, STOP_GRACE_MS, debuglog("postern"));
      return removePrivateFolder(path);
    },
  };
}

/** The checkouts of these runs or branches, in use or not. Throws a PosternError. */
export function findCheckouts(names: string[]): Promise<Leftover[]> {
  const all = names.flatMap((name) => {
    const { workspace, branch, root } = RunFolder.named(name).record ?? {};
    const here = checkoutsNamed(name, ".");
    const found = here.length === 0 && workspace && branch ? checkoutsNamed(branch, workspace, root) : here;
    if (found.length > 0) return found;
    const wayOut = "postern prune --dry-run --older-than 0 lists what there is";
    throw new PosternError("not_found", `no run or branch ${quote(name)} has a checkout here: ${wayOut}`);
  });
  return Promise.all([...new Map(all.map((one) => [one.path, one])).values()].map(asLeftover));
}

/** The private copies of work trees. What one holds for the user is stored apart, and stays. */
export function unusedCopies(kept: Kept[], mounted: string[]): Unsized[] {
  return kept
    .flatMap(({ root }) => listCopies(root))
    .filter(({ path, inUse }) => !inUse && !mounted.some((source) => isWithin(path, source)))
    .map(({ path, workspace, lastUsed, unfinished }) => ({
      path,
      kind: "copy",
      name: `${workspace} (${basename(path)})`,
      lastUsed: lastUsed.getTime(),
      holds: unfinished ? "work that has not come home yet (the next run there brings it)" : undefined,
      remove: () => removeCopy(path),
    }));
}
