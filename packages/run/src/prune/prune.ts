import { statSync } from "node:fs";
import { basename } from "node:path";
import { debuglog } from "node:util";
import { surveyEngine, unusedRoots } from "@postern/host";
import { messageOf } from "@postern/protocol";
import { listRecords, removeRecords } from "@postern/work-tree";
import { removeRun } from "../lifecycle/clean-up.ts";
import { allRuns } from "../runs/find-runs.ts";
import { DAY_MS } from "../runs/run-record.ts";
import type { Notice } from "../runs/waiting.ts";
import { unusedCopies, unusedGitFolders } from "./checkouts.ts";
import { homesIn, keptFolders, lastUseOf, unusedHomes } from "./homes.ts";
import { diskUsage, type Leftover, type Unsized } from "./leftover.ts";

const endedRuns = (): Unsized[] =>
  allRuns()
    .filter(({ state }) => state === "ended" || state === "lost")
    .flatMap(({ name, folder }): Unsized | [] => {
      const { path } = folder;
      // `postern stop` may have removed it since it was listed.
      const lastUsed = statSync(path, { throwIfNoEntry: false })?.mtimeMs;
      if (lastUsed === undefined) return [];
      const remove = () => removeRun(folder);
      return { kind: "output", name, lastUsed, holds: "all that the run printed", path, remove };
    });

const unusedSnapshots = (): Unsized[] =>
  listRecords()
    .filter(({ inUse }) => !inUse)
    .map(({ path, workspace, folders, lastUsed }) => ({
      kind: "snapshots",
      name: workspace,
      lastUsed,
      holds: "the files that `postern undo` would bring back",
      folders,
      remove: () => removeRecords(path),
    }));

/** All that is not in use at this moment. */
async function unused(notice: Notice): Promise<Unsized[]> {
  const { images, mounted } = await surveyEngine(notice).catch((error) => {
    notice(`images are left out, since ${messageOf(error)}`);
    return { images: [], mounted: [] };
  });
  const kept = keptFolders(mounted);
  const homes = kept.flatMap(({ root }) => homesIn(root));
  // An engine does not record when an image last ran, but an agent's homes do.
  const lastRunOf = (agent?: string) => homes.filter((home) => basename(home) === agent).map(lastUseOf);
  const unusedImages = images.map(({ name, agent, bytes, createdAt, remove }): Unsized => {
    return { kind: "image", name, lastUsed: Math.max(createdAt, ...lastRunOf(agent)), bytes, remove };
  });
  return [
    ...unusedHomes(kept, mounted),
    ...unusedGitFolders(kept, mounted),
    ...unusedCopies(kept, mounted),
    ...unusedSnapshots(),
    ...endedRuns(),
    ...unusedImages,
    ...unusedRoots().map((root): Unsized => ({ ...root, kind: "image" })),
  ];
}

/** What has not been used for that many days. */
export async function findLeftovers(days: number, notice: Notice): Promise<Leftover[]> {
  const leftovers: Leftover[] = [];
  for (const { folders, ...leftover } of await unused(notice)) {
    if (days > 0 && Date.now() - leftover.lastUsed < days * DAY_MS) continue;
    leftovers.push({ ...leftover, bytes: leftover.bytes ?? (await diskUsage(folders ?? [leftover.path as string])) });
  }
  return leftovers;
}

/** Looks at each again first, since it may have been used while the user was being asked. */
export async function removeLeftovers(chosen: Leftover[], notice: Notice) {
  const removed: Leftover[] = [];
  let failed = false;
  for (const leftover of chosen) {
    const { kind, name, path, lastUsed } = leftover;
    const now = (await unused(debuglog("postern"))).find(
      (other) => other.kind === kind && other.name === name && other.path === path,
    );
    try {
      if (now && now.lastUsed <= lastUsed && (await now.remove()) !== false) removed.push(leftover);
      else notice(`kept ${kind} ${name}, which has been used meanwhile`);
    } catch (error) {
      failed = true;
      notice(`${kind} ${name} could not be removed: ${messageOf(error)}`);
    }
  }
  return { removed, failed };
}
