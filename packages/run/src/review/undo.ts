import { PosternError, printable } from "@postern/protocol";
import {
  type Change,
  isRecorded,
  isUnder,
  type Restored,
  type RestoredHistory,
  restore,
  restoreHistory,
} from "@postern/work-tree";
import { chooseOutcome, type ReviewOptions } from "./recorded-runs.ts";
import { caveats } from "./summary.ts";
import { counted, isFolderOnly, nameOf, placeOf, shown, some, worthListing } from "./wording.ts";

export interface UndoOptions extends ReviewOptions {
  /** Takes an undo back. */
  redo?: boolean | undefined;
}

export interface UndoReport {
  /** Printable, as are the refusals. */
  lines: string[];
  /** What was left as it is, a line each. */
  refusals: string[];
}

const swapped = ({ path, before, after }: Change): Change => ({ path, before: after, after: before });

/** Bulk that came or went, as with `npm install`, stays so. That is no failure, nor is keeping a new folder around it. */
function apartFromBulk(all: Change[]): { changes: Change[]; bulk: Change[] } {
  const isBulk = (change: Change) => isFolderOnly(change) && !isRecorded(change) && !(change.before && change.after);
  const bulk = all.filter(isBulk);
  const holdsBulk = ({ path, before, after }: Change) =>
    !before && after?.kind === "folder" && bulk.some((inner) => isUnder(path, inner.path));
  return { changes: all.filter((change) => !isBulk(change) && !holdsBulk(change)), bulk };
}

function report(verb: string, files: Restored, git: RestoredHistory | undefined): UndoReport {
  const names = worthListing(files.done).map(nameOf);
  const lines = names.length > 0 ? [`${verb} ${counted(names.length, "change")}: ${some(names)}`] : [];
  for (const [ref, to] of git?.moved ?? []) {
    lines.push(to ? `${placeOf(ref)} is back at ${placeOf(to)}` : `removed the branch ${placeOf(ref)}`);
  }
  if (git?.staged) lines.push("git's index is back as it was");
  const refusals = [
    ...files.refused.map(([path, reason]) => `left ${shown(path)} alone: ${reason}`),
    ...(git?.refused ?? []).map(([ref, reason]) => `left ${placeOf(ref)} alone: ${printable(reason)}`),
  ];
  return { lines, refusals };
}

/** Takes a run's changes back: all of them and its branch, or only those in `paths`. */
export async function undoRun(options: UndoOptions): Promise<UndoReport> {
  const { redo = false, paths = [] } = options;
  const outcome = await chooseOutcome(options);
  const { run, store, history } = outcome;
  const { id, tree, gitDir } = run;
  if (!run.after) {
    const wayOut = "stop it first, or choose an earlier one with --run";
    throw new PosternError("denied", `run ${printable(run.name ?? id)} is still going: ${wayOut}`);
  }
  const { changes, bulk } = apartFromBulk(outcome.changes);
  const { lines, refusals } = await store.locked(async () => {
    const files = restore(tree, store.objects, redo ? changes.filter(isRecorded).map(swapped) : changes);
    const git = gitDir && history ? await restoreHistory(gitDir, history, { run: id, redo }) : undefined;
    return report(redo ? "redid" : "undid", files, git);
  }, options);

  const opposite = `postern undo${redo ? "" : " --redo"} --run ${id}${paths.length > 0 ? " with the same paths" : ""}`;
  if (lines.length > 0) {
    if (bulk.length > 0 && !redo) lines.push(`not recorded, so left as it is: ${some(bulk.map(nameOf))}`);
    lines.push(...caveats(outcome), `${opposite} takes this back`);
  } else if (changes.length === 0 && !history?.moves.length) {
    lines.push(`run ${id} changed nothing that can be undone: postern diff --list shows earlier runs`);
  } else if (refusals.length === 0) {
    lines.push(redo ? `run ${id} is not undone` : `run ${id} is already undone: ${opposite} redoes it`);
  }
  return { lines, refusals };
}
