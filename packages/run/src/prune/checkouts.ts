import { basename } from "node:path";
import { isWithin, realPath } from "@postern/system";
import { listCopies, listPrivateFolders, removeCopy, removePrivateFolder, type StoredFolder } from "@postern/work-tree";
import { allRuns } from "../runs/find-runs.ts";
import type { Kept } from "./homes.ts";
import { diskUsage, type Unsized } from "./leftover.ts";

function workIn({ branch, unfinished }: StoredFolder): string {
  const usual = branch === undefined ? "any stash or git settings made inside" : "any changes that were not committed";
  return unfinished ? `any commits that have not come home yet (the next run there brings them), and ${usual}` : usual;
}

/** The checkouts of `--branch`, and the private git folders of other sandboxes. */
export function unusedGitFolders(kept: Kept[], mounted: string[]): Unsized[] {
  // A folder knows when a sandbox is at work in it, but not that one is about to be.
  const starting = allRuns().flatMap(({ state, folder }) => (state === "starting" ? (folder.record?.root ?? []) : []));
  return kept
    .flatMap(({ root }) => (starting.map(realPath).includes(root) ? [] : listPrivateFolders(root)))
    .filter(({ path, inUse }) => !inUse && !mounted.some((source) => isWithin(path, source)))
    .map((folder): Unsized => {
      const { path, workspace, branch, lastUsed } = folder;
      return {
        path,
        kind: branch === undefined ? "git folder" : "checkout",
        name: branch === undefined ? `${workspace} (${basename(path)})` : `${workspace} on ${branch}`,
        lastUsed: lastUsed.getTime(),
        holds: workIn(folder),
        size: () => diskUsage(path),
        remove: () => removePrivateFolder(path),
      };
    });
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
      size: () => diskUsage(path),
      remove: () => removeCopy(path),
    }));
}
