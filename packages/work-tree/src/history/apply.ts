import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { printable } from "@postern/protocol";
import { placeholdersIn } from "@postern/system";
import { takesPlaceholders } from "../copies/secrets/findings.ts";
import { lostByMove, withUsersValues } from "../copies/secrets/users-values.ts";
import { contentOf } from "../files/content.ts";
import { plainEntry } from "../files/entry.ts";
import { Side } from "../files/side.ts";
import { parentOf, type TreePath, toTreePath } from "../files/tree-path.ts";
import { treeOf } from "../git/blobs.ts";
import { givenIn } from "../git/index-entries.ts";
import { keepCommits, orphanedBy } from "../git/sync/host-refs.ts";
import { isId } from "../git/sync/ref-plan.ts";
import { type Change, FOLDER } from "./change-log.ts";
import { gitOn, historyOf, restoreHistory } from "./git-history.ts";
import { heldNames, pinOf, releaseHeld, type StoredHeld } from "./held-refs.ts";
import type { Objects } from "./objects.ts";
import { Recording } from "./recording.ts";
import type { Records } from "./records.ts";
import { type Restored, restore } from "./restore.ts";
import { report, swapped } from "./undo.ts";
import { dropWaiting } from "./waiting.ts";
import { joined, placeOf, type Report, shown, some } from "./wording.ts";

/** A larger file is not one that holds a secret of the user's. */
const MOST_UNMASKED_BYTES = 256 * 1024 * 1024;

/** A conflict is applied over whatever the user has now, and in a folder that they may have deleted. */
async function againstToday(side: Side, changes: Change[]): Promise<Change[]> {
  const steps = new Map<string, Change>();
  function provideFolder(path: string): void {
    if (path === "" || steps.has(path) || side.findExactly(path)) return;
    provideFolder(parentOf(path));
    steps.set(path, { path, after: FOLDER });
  }
  for (const change of changes) {
    const { path, after, waits } = change;
    if (after) provideFolder(parentOf(path));
    const found = waits?.state === "conflict" ? side.findExactly(path) : change.before;
    const now = waits?.state === "conflict" && found && found.kind !== "folder" ? await side.identify(path) : found;
    steps.set(path, { ...change, before: now && plainEntry(now) });
  }
  return [...steps.values()];
}

/** Gives the sandbox's files the user's values in place of their placeholders. `refused` are those that cannot have them. */
export async function unmasked(workspace: string, steps: Change[], objects: Objects) {
  const result = { steps: [] as Change[], refused: [] as Restored["refused"] };
  const [unfilled, dotenvs] = [new Map<string, TreePath>(), new Map<TreePath, Buffer | undefined>()];
  for (const step of steps) {
    const { path, after } = step;
    const isRead = after?.kind === "file" && after.size <= MOST_UNMASKED_BYTES && objects.has(after);
    const bytes = isRead ? readFileSync(objects.pathOf(after.id as string)) : undefined;
    const own = bytes && withUsersValues(workspace, path, bytes);
    if (typeof own === "string") result.refused.push([path, printable(own)]);
    else {
      for (const { placeholder } of placeholdersIn(own?.toString("latin1") ?? "")) unfilled.set(placeholder, path);
      if (takesPlaceholders(path)) dotenvs.set(path, own);
      result.steps.push(
        own && after && own !== bytes ? { ...step, after: await objects.put(contentOf(after, own)) } : step,
      );
    }
  }
  for (const [path, bytes] of dotenvs) {
    const lost = lostByMove(workspace, path, bytes, unfilled);
    if (!lost) continue;
    result.refused.push([path, printable(lost)]);
    result.steps = result.steps.filter((step) => step.path !== path);
  }
  return result;
}

/** A file of the user's that git would overwrite with placeholders, if it were given these refs and entries. */
async function maskedInGit(
  workspace: string,
  { gitDir, top, moves, index }: StoredHeld,
): Promise<TreePath | undefined> {
  const git = gitOn(gitDir);
  const trees = [index.flatMap(([, , after]) => givenIn(after))];
  // A tag may be of a blob.
  for (const { after } of moves) if (isId(after)) trees.push(await treeOf(git, after, { accept: [128] }));
  const files = trees.flat().filter(({ path, mode }) => mode.startsWith("100") && takesPlaceholders(path));
  for (const { path: inner, id } of new Map(files.map((file) => [file.id + file.path, file])).values()) {
    const path = relative(toTreePath(workspace), join(toTreePath(top), inner));
    if (path.startsWith("../")) continue;
    const bytes = await git.bytes(["cat-file", "blob", id]);
    if (withUsersValues(workspace, path, bytes) !== bytes) return path;
  }
  return undefined;
}

/** Moves the user's refs and index as the sandbox did, on the record. A ref that the user has moved since stays held. */
export async function applyRefs(held: StoredHeld, recording: Recording): Promise<Report> {
  const masked = await maskedInGit(recording.run.workspace, held);
  if (masked) {
    const fault = `left ${some(heldNames(held))} alone: git would have placeholders for your ${shown(masked)}`;
    return { lines: [], refusals: [`${fault}; take it out of git in a sandbox, or run postern apply --drop`] };
  }
  const history = historyOf(held.gitDir, held.head, held.moves, held.index);
  const takeBack = recording.note(history);
  const { refused } = await restoreHistory(history, { run: recording.id, redo: true, verb: "apply" });
  if (refused.length === 0) {
    // A deleted branch's reflog goes with it, and `undo` needs its commits.
    const git = gitOn(held.gitDir);
    await keepCommits(git, await orphanedBy(git, held.moves));
    await releaseHeld(held);
    return { lines: [`applied ${some(heldNames(held))}`], refusals: [] };
  }
  takeBack();
  const refusals = refused.map(([ref, reason]) => {
    const pin = held.moves.filter((move) => move.ref === ref).map(pinOf)[0];
    return `left ${placeOf(ref)} alone: ${printable(reason)}${pin ? `; git merge ${printable(pin)} takes the sandbox's` : ""}`;
  });
  return { lines: [], refusals };
}

/** Does `work` on a record of its own, which `undo` takes back. */
export function asOneRun(
  records: Records,
  place: { workspace: string; tree: string },
  work: (recording: Recording) => Promise<Report[]>,
): Promise<Report> {
  return records.locked(async () => {
    const facts = { kind: "run", command: "postern apply", ...place, startedAt: Date.now() } as const;
    const recording = Recording.begin(records, facts);
    const reports = await work(recording).finally(async () => {
      if (recording.isEmpty) records.forget([recording.run]);
      else await recording.end([place.tree]);
    });
    const { lines, refusals } = joined(reports);
    if (!recording.isEmpty) lines.push(`postern undo --run ${recording.id} takes this back`);
    return { lines, refusals };
  });
}

/** Takes each path to its `after`, which the record has stored. `before` is told just before one is touched. */
export async function applyFiles(recording: Recording, steps: Change[], before?: (path: TreePath) => void) {
  const { run, records, changes: log } = recording;
  const earlier = new Map(steps.map(({ path }) => [path, log.of(path)]));
  const files = await restore(steps.map(swapped), {
    tree: run.tree,
    records,
    objects: log.objects,
    before: (step) => {
      log.add(swapped(step));
      before?.(step.path);
    },
  });
  for (const [path] of files.refused) log.set(path, earlier.get(path) ?? []);
  return { ...files, done: files.done.map(swapped) };
}

/** Brings waiting changes home. */
export function apply(records: Records, workspace: string, changes: Change[], refs: StoredHeld[]): Promise<Report> {
  return asOneRun(records, { workspace, tree: workspace }, async (recording) => {
    using side = new Side(workspace);
    const steps = await againstToday(side, changes);
    const byPath = new Map(steps.map((step) => [step.path, step]));
    const { objects } = recording.changes;
    const logs = records.waiting();
    for (const { after } of steps) for (const log of logs) if (after) objects.adopt(log.objects, after);
    const ready = await unmasked(workspace, steps, objects);
    // At once, or a run that is going would take the new file for an edit of the user's that conflicts.
    const files = await applyFiles(recording, ready.steps, (path) =>
      dropWaiting(records, [byPath.get(path) as Change], logs),
    );
    files.refused.push(...ready.refused);
    const refused = new Set(files.refused.map(([path]) => path));
    dropWaiting(
      records,
      changes.filter(({ path }) => !refused.has(path)),
      logs,
    );
    const reports = [report("applied", files)];
    for (const held of refs) reports.push(await applyRefs(held, recording));
    return reports;
  });
}
