import { existsSync } from "node:fs";
import { PosternError, printable } from "@postern/protocol";
import { isUnder } from "../files/tree-path.ts";
import type { Change } from "./change-log.ts";
import { type RestoredHistory, restoreHistory } from "./git-history.ts";
import { isRecorded, type Outcome } from "./outcome.ts";
import { type Restored, restore } from "./restore.ts";
import { undoHeld } from "./waiting.ts";
import {
  counted,
  isFolderOnly,
  joined,
  nameOf,
  namesOf,
  placeOf,
  type Report,
  shown,
  some,
  worthListing,
} from "./wording.ts";

export const swapped = ({ path, before, after }: Change): Change => ({ path, before: after, after: before });

/** A folder that a snapshot left out, and that came or went, stays so. That is no failure, nor is keeping one around it. */
function withoutUnrecordedFolders(all: Change[]): { changes: Change[]; left: Change[] } {
  const isLeft = (change: Change) => isFolderOnly(change) && !isRecorded(change) && !(change.before && change.after);
  const left = all.filter(isLeft);
  const holdsOne = ({ path, before, after }: Change) =>
    !before && after?.kind === "folder" && left.some((inner) => isUnder(path, inner.path));
  return { changes: all.filter((change) => !isLeft(change) && !holdsOne(change)), left };
}

export function report(verb: string, files: Restored, repositories: RestoredHistory[] = []): Report {
  const { length } = worthListing(files.done);
  const lines = length > 0 ? [`${verb} ${counted(length, "change")}: ${some(namesOf(files.done))}`] : [];
  for (const [ref, to] of repositories.flatMap(({ moved }) => moved)) {
    const kind = ref.startsWith("refs/tags/") ? "tag" : "branch";
    lines.push(to ? `${placeOf(ref)} is back at ${placeOf(to)}` : `removed the ${kind} ${placeOf(ref)}`);
  }
  if (repositories.some(({ staged }) => staged)) lines.push("git's index is back as it was");
  const refusals = [
    ...files.refused.map(([path, reason]) => `left ${shown(path)} alone: ${reason}`),
    ...repositories
      .flatMap(({ refused }) => refused)
      .map(([ref, reason]) => `left ${placeOf(ref)} alone: ${printable(reason)}`),
  ];
  return { lines, refusals };
}

/** Takes a run's changes back, or with `redo` forward again. */
export async function undo(outcome: Outcome, redo: boolean): Promise<Report> {
  const { run, records, log, histories, chosen } = outcome;
  const { id, tree } = run;
  if (!run.endedAt) {
    const wayOut = "stop it first, or choose an earlier one with --run";
    throw new PosternError("denied", `run ${printable(run.name ?? id)} is still going: ${wayOut}`);
  }
  const { changes, left } = withoutUnrecordedFolders(outcome.changes);
  // Where the user's own edit lies between two of the run's, the earlier one is part of theirs by now.
  const isLast = (change: Change) => log.of(change.path).at(-1) === change;
  const [last, builtOn] = [changes.filter(isLast), redo ? [] : changes.filter((change) => !isLast(change))];
  const { lines, refusals } = await records.locked(async () => {
    // A branch's checkout may have been pruned, and its commits can still be undone.
    const files = existsSync(tree)
      ? await restore(redo ? last.filter(isRecorded).map(swapped) : last, { tree, records, objects: log.objects })
      : { done: [], refused: [] };
    const repositories: RestoredHistory[] = [];
    for (const history of histories) repositories.push(await restoreHistory(history, { run: id, redo }));
    return joined([report(redo ? "redid" : "undid", files, repositories), await undoHeld(outcome, redo)]);
  });
  for (const name of new Set(builtOn.map(nameOf)))
    refusals.push(`left the run's earlier changes to ${name}: you changed it after them`);
  const opposite = `postern undo${redo ? "" : " --redo"} --run ${id}${chosen ? " with the same paths" : ""}`;
  if (lines.length > 0) {
    if (left.length > 0 && !redo) lines.push(`not recorded, so left as it is: ${some(left.map(nameOf))}`);
    lines.push(`${opposite} takes this back`);
  } else if (changes.length === 0 && !histories.some(({ moves }) => moves.length > 0)) {
    lines.push(`run ${id} changed nothing that can be undone: postern diff --list shows earlier runs`);
  } else if (refusals.length === 0) {
    lines.push(redo ? `run ${id} is not undone` : `run ${id} is already undone: ${opposite} redoes it`);
  }
  return { lines, refusals };
}
