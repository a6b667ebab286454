// Reads records of format 1, which hold a snapshot of the whole tree from before the run and one from after it.
import { readFileSync } from "node:fs";
import { debugFailure, PosternError, quote } from "@postern/protocol";
import { type Entry, idOf } from "../files/entry.ts";
import { isGitName } from "../files/names.ts";
import { Side } from "../files/side.ts";
import { childOf, type TreePath } from "../files/tree-path.ts";
import { indexChanges, readEntries } from "../git/index-entries.ts";
import { readHostRefs } from "../git/sync/host-refs.ts";
import { namedBy } from "../git/sync/ref-plan.ts";
import { type Change, type ChangeLog, isSame } from "./change-log.ts";
import { described, gitOn, type History, isRef, type RecordedMove } from "./git-history.ts";
import type { Objects } from "./objects.ts";

export interface SnapshotPair {
  before: string;
  /** Absent when the run was killed. */
  after?: string | undefined;
  gitDir?: string | undefined;
  /** Where the repository stood before the run. `apart`: the run had a checkout of its own. */
  position?: { head: string; tips: Record<string, string>; apart: boolean } | undefined;
}

type Listed = NonNullable<Change["before"]> & { stamp?: string };
type Listing = (folder: TreePath) => Promise<Map<string, Listed>>;

interface Snapshot {
  folders: [TreePath, { mode: number; listing: string; folders: string[] }][];
  leftOut: [TreePath, string][];
}

function readJson<T>(objects: Objects, id: string): T {
  const bytes = objects.has({ id } as Entry) ? readFileSync(objects.pathOf(id)) : undefined;
  if (bytes && idOf(bytes) === id) return JSON.parse(bytes.toString());
  throw new PosternError("not_found", `the snapshot's copy ${quote(objects.pathOf(id))} is missing or damaged`);
}

function storedListing(objects: Objects, id: string): Listing {
  const snapshot = readJson<Snapshot>(objects, id);
  const [folders, leftOut] = [new Map(snapshot.folders), new Map(snapshot.leftOut)];
  return async (path) => {
    const folder = folders.get(path);
    const names = new Map<string, Listed>();
    for (const [name, { kind, mode, size, id, leftOut, stamp }] of folder
      ? readJson<[string, Listed][]>(objects, folder.listing)
      : []) {
      names.set(name, {
        kind,
        mode: kind === "link" ? 0 : mode & 0o777,
        size,
        id,
        leftOut,
        ...(!id && stamp && { stamp }),
      });
    }
    for (const name of folder?.folders ?? []) {
      const [inner, reason] = [folders.get(childOf(path, name)), leftOut.get(childOf(path, name))];
      if (inner || reason)
        names.set(name, { kind: "folder", mode: (inner?.mode ?? 0) & 0o777, size: 0, leftOut: reason });
    }
    return names;
  };
}

/** The tree as it is now. What the earlier snapshot left out stays out, and what differs from it is stored. */
function presentListing(side: Side, objects: Objects, earlier: Listing): Listing {
  return async (path) => {
    const [known, names] = [await earlier(path), new Map<string, Listed>()];
    for (const name of side.list(path)) {
      const [inner, before] = [childOf(path, name), known.get(name)];
      const found = side.find(inner);
      if (before?.leftOut && found) names.set(name, before);
      else if (found?.kind === "folder" && !isGitName(name))
        names.set(name, { kind: "folder", mode: found.mode, size: 0 });
      else if (found && !isGitName(name)) {
        const { found: _, ...entry } =
          before && isSame(before, await side.identify(inner))
            ? { ...before, found }
            : await objects.store(side, inner);
        names.set(name, entry);
      }
    }
    return names;
  };
}

async function compare(
  earlier: Listing,
  later: Listing,
  log: ChangeLog,
  folder = "",
  has = [true, true],
  unknown?: string,
) {
  const none = new Map<string, Listed>();
  const [was, is] = [has[0] ? await earlier(folder) : none, has[1] ? await later(folder) : none];
  for (const name of new Set([...was.keys(), ...is.keys()])) {
    const [path, before] = [childOf(folder, name), was.get(name)];
    // In a folder that could not be entered afterwards, anything may have changed.
    const after = unknown && before ? { ...before, id: undefined, leftOut: unknown } : is.get(name);
    const stayedOut = before?.kind === "folder" && before.leftOut && after?.kind === "folder";
    if (!stayedOut && (!isSame(before, after) || before?.leftOut !== after?.leftOut))
      log.set(path, [{ path, before, after }]);
    const enters = [before, after].map((side) => side?.kind === "folder" && !side.leftOut);
    const closed = after?.kind === "folder" ? after.leftOut : undefined;
    if (!before?.leftOut && enters.includes(true)) await compare(earlier, later, log, path, enters, closed);
  }
}

/** Writes the list of changes that lies between a record's snapshots, or between its first and the tree of today. */
export async function listChanges({ before, after }: SnapshotPair, tree: string, log: ChangeLog): Promise<void> {
  using side = new Side(tree);
  const earlier = storedListing(log.objects, before);
  await compare(earlier, after ? storedListing(log.objects, after) : presentListing(side, log.objects, earlier), log);
}

/** What has happened since to the branch that a killed run began on, and to the one that is checked out now. */
export async function historySince({ gitDir, position: start }: SnapshotPair, indexCopy: string): Promise<History[]> {
  if (!gitDir || !start) return [];
  try {
    const git = gitOn(gitDir);
    const { refs } = await readHostRefs({ git });
    const head = start.apart ? start.head : namedBy(refs.get("HEAD"));
    const uncounted = { made: 0, dropped: 0, subjects: [] };
    const moves = [...new Set([start.head, head])]
      .filter((ref) => isRef(ref) && start.tips[ref] !== refs.get(ref))
      .map((ref): RecordedMove => ({ ref, before: start.tips[ref], after: refs.get(ref), ...uncounted }));
    if (!isRef(head) && head !== start.head) moves.push({ ref: "HEAD", after: head, ...uncounted });
    if (start.apart) return [await described({ gitDir, moves, index: [] })];
    // The copy is this process's own, which the repository's owner may be unable to read.
    const index = indexChanges(
      await readEntries(git.with({ index: indexCopy, owner: undefined })),
      await readEntries(git),
    );
    return [await described({ gitDir, moves, head: { before: start.head, after: head }, index })];
  } catch (error) {
    // The files can still be undone when the repository has gone.
    return debugFailure("reading a killed run's repository")(error) ?? [];
  }
}
