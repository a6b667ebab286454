import { existsSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { PosternError, quote } from "@postern/protocol";
import { findTop, isWithin, realPath } from "@postern/system";
import { BranchFiles } from "./branches/branch-files.ts";
import { checkoutsNamed, isAbandoned } from "./branches/checkouts.ts";
import { merge } from "./branches/merge.ts";
import { BranchWork } from "./branches/work.ts";
import { isUnder, type TreePath, textOf, toTreePath } from "./files/tree-path.ts";
import { apply } from "./history/apply.ts";
import { type Change, type ChangeLog, inTreeOrder } from "./history/change-log.ts";
import { type DiffLine, diffLines, statLines } from "./history/diff.ts";
import { heldNames, heldRefsOf } from "./history/held-refs.ts";
import { type Outcome, readerOf } from "./history/outcome.ts";
import { lastActive, type RecordedRun, Records } from "./history/records.ts";
import { undo } from "./history/undo.ts";
import { discard, waitingChanges } from "./history/waiting.ts";
import { namesOf, type Report, some } from "./history/wording.ts";
import { finishKilledRuns, upgrade } from "./killed-runs.ts";

/** Which recorded run is meant, and which of its changes. */
export interface ReviewOptions {
  /** The work tree, or a folder in it. The current folder by default. */
  workspace?: string | undefined;
  /** A run's id, name or branch. The last run by default. */
  run?: string | undefined;
  /** Files and folders, from that folder. All by default. */
  paths?: string[] | undefined;
}

/** The nearest work tree that has any records. */
async function findRecords({ workspace = "." }: ReviewOptions, notice: (message: string) => void) {
  const start = realPath(resolve(workspace));
  for (let folder = start; folder !== "/"; folder = dirname(folder)) {
    await finishKilledRuns(folder, notice);
    const records = Records.of(folder);
    const [runs, waiting] = [records.runs(), waitingChanges(records)];
    if (runs.length + waiting.length + heldRefsOf(records).length > 0)
      return { records, workspace: folder, runs, waiting };
  }
  throw new PosternError(
    "not_found",
    `no run is recorded for ${quote(start)}: a run is recorded when it changes something`,
  );
}

export interface RunListing extends Pick<RecordedRun, "id" | "name" | "branch" | "command" | "startedAt"> {
  state: "running" | "ended" | "killed";
}

export async function listRuns(options: ReviewOptions, notice: (message: string) => void): Promise<RunListing[]> {
  const { runs } = await findRecords(options, notice);
  return runs
    .filter(({ unrecorded }) => !unrecorded)
    .map((run) => ({ ...run, state: run.endedAt ? (run.killed ? "killed" : "ended") : "running" }));
}

/** The path itself is not resolved, since it may name a link that the run made. */
function treePathOf(path: string, from: string, workspace: string): TreePath {
  if (path === "") throw new PosternError("invalid_request", "a path is empty: name a file or a folder");
  const whole = resolve(realPath(resolve(from)), path);
  if (isWithin(workspace, whole)) return toTreePath(relative(workspace, whole));
  throw new PosternError("invalid_request", `${quote(path)} is outside the work tree ${quote(workspace)}`);
}

/** Picks the changes in the user's paths, and those to the folders above them that `goesWith`. */
function chooser(
  { paths = [], workspace: from = "." }: ReviewOptions,
  workspace: string,
  all: Change[],
  lack: (path: string) => string,
) {
  const chosen = paths.map((path) => {
    const treePath = treePathOf(path, from, workspace);
    if (treePath === "" || all.some((change) => isUnder(treePath, change.path))) return treePath;
    throw new PosternError("not_found", `${lack(quote(path))}: see postern diff --stat`);
  });
  return (changes: Change[], goesWith: (change: Change) => boolean) =>
    changes.filter(
      (change) =>
        paths.length === 0 ||
        chosen.some((one) => isUnder(one, change.path) || (goesWith(change) && isUnder(change.path, one))),
    );
}

const losesFolder = ({ before, after }: Change) => before?.kind === "folder" && after?.kind !== "folder";
const makesFolder = ({ before, after }: Change) => after?.kind === "folder" && before?.kind !== "folder";

/** With paths, only their changes, and nothing of git's. */
function narrowed(whole: Outcome, options: ReviewOptions, workspace: string, lack: (path: string) => string): Outcome {
  if (!options.paths?.length) return whole;
  const choose = chooser(options, workspace, [...whole.changes, ...whole.waiting], lack);
  const [changes, waiting] = [choose(whole.changes, losesFolder), choose(whole.waiting, makesFolder)];
  return { ...whole, chosen: true, changes, waiting, heldRefs: [], histories: [] };
}

const isNamed =
  (wanted: string | undefined) =>
  ({ id, name, branch }: RecordedRun) =>
    wanted === undefined || [id, name, branch].includes(wanted);

function findRun(runs: RecordedRun[], wanted: string | undefined): RecordedRun | undefined {
  const run = runs.find(isNamed(wanted));
  if (run || wanted === undefined) return run;
  throw new PosternError("not_found", `no recorded run is ${quote(wanted)}: see postern diff --list`);
}

/** The branch that a run's name stands for. Its id stands for that run alone. */
async function branchNamed({ run, workspace = "." }: ReviewOptions, notice: (message: string) => void) {
  const [checkout] = run === undefined ? [] : checkoutsNamed(run, workspace);
  if (!checkout || isAbandoned(checkout)) return undefined;
  const last = Records.of(checkout.workspace).runs().find(isNamed(run));
  if (last && last.branch !== checkout.branch && last.startedAt > checkout.lastUsed.getTime()) return undefined;
  await finishKilledRuns(checkout.workspace, notice);
  return new BranchWork(checkout);
}

/** What a merge of the branch would bring, and what else its last run changed, such as ignored files. */
async function outcomeOfBranch(options: ReviewOptions, work: BranchWork): Promise<Outcome> {
  const { workspace, branch } = work.checkout;
  const records = Records.of(workspace);
  const run = work.lastRun ?? { ...noRun(workspace), id: branch };
  const log = await logOf(records, run);
  const { changes: unmerged, history, bytes } = await work.changes();
  const paths = new Set(unmerged.map(({ path }) => path));
  const stored = readerOf(join(work.tree, textOf(work.prefix)), [log]);
  const whole: Outcome = {
    run: { ...run, unrecorded: false },
    records,
    log,
    read: (path, entry) => bytes.get(entry.id ?? "") ?? stored(path, entry),
    changes: inTreeOrder([...unmerged, ...log.all().filter(({ path }) => !paths.has(path))]),
    waiting: [],
    heldRefs: work.held,
    histories: history.moves.length > 0 ? [history] : run.histories,
  };
  return narrowed(whole, options, workspace, (path) => `${quote(branch)} has not changed ${path}`);
}

/** Stands for the last run when every record has expired. */
const noRun = (workspace: string): RecordedRun => ({
  id: "none",
  kind: "run",
  command: "",
  workspace,
  tree: workspace,
  startedAt: 0,
  endedAt: 1,
  histories: [],
});

async function logOf(records: Records, run: RecordedRun): Promise<ChangeLog> {
  await upgrade(records, run);
  const log = records.changesOf(run);
  if (run.checkout && !run.endedAt && !run.unrecorded) await new BranchFiles(run.checkout).compare(log);
  return log;
}

/** With no run named, what waits is that of every run. */
async function chooseOutcome(options: ReviewOptions, notice: (message: string) => void): Promise<Outcome> {
  const { records, workspace, runs, waiting: all } = await findRecords(options, notice);
  const run = findRun(runs, options.run) ?? noRun(workspace);
  const log = await logOf(records, run);
  const waiting = all.filter(({ waits }) => options.run === undefined || waits?.run === run.id);
  const [read, heldRefs] = [
    readerOf(run.tree, [log, ...records.waiting()]),
    heldRefsOf(records, options.run && run.id),
  ];
  const whole = { run, records, log, read, changes: log.all(), waiting, heldRefs, histories: run.histories };
  return narrowed(whole, options, workspace, (path) => `run ${run.id} did not change ${path}`);
}

const unrecorded = ({ id }: RecordedRun) =>
  `run ${id} kept no record, as --no-snapshot asked: postern diff --list shows earlier runs`;

/** A run's changes and those that wait, made a file at a time as they are read, and what the reader should know. */
export async function diffRun(
  options: ReviewOptions & { stat?: boolean | undefined },
  notice: (message: string) => void,
): Promise<{ lines: Iterable<DiffLine>; notes: string[] }> {
  const work = await branchNamed(options, notice);
  const outcome = await (work ? outcomeOfBranch(options, work) : chooseOutcome(options, notice));
  const { run, changes, waiting, heldRefs } = outcome;
  const isEmpty = changes.length + waiting.length + heldRefs.length === 0;
  const notes: string[] = [];
  if (run.unrecorded) notes.push(unrecorded(run));
  else if (isEmpty) notes.push(`run ${run.id} changed no files: --list shows earlier runs`);
  if (run.snapshots && !run.snapshots.after)
    notes.push(`run ${run.id} was killed, so every change until its record ended counts as its own`);
  if (!run.endedAt) notes.push(`run ${run.id} is still going, so these are its changes so far`);
  return { lines: options.stat ? statLines(outcome) : diffLines(outcome), notes };
}

/** Throws when the last run that the user has in mind may be another than the last of the nearest work tree with records. */
function refuseIfAmbiguous({ run }: Outcome, from: string): void {
  const { id, workspace } = run;
  const wayOut = `to undo that one, pass --run ${id}`;
  const top = findTop(from);
  if (top !== undefined && top !== workspace && isWithin(workspace, top)) {
    const fault = `no run is recorded for ${quote(top)}, only for ${quote(workspace)}, which holds it`;
    throw new PosternError("not_found", `${fault}: ${wayOut}`);
  }
  const repository = findTop(workspace);
  const isNear = (other: string) =>
    (isWithin(workspace, other) || isWithin(other, workspace)) && existsSync(other) && findTop(other) === repository;
  const later = Records.all()
    .flatMap((records) => records.runs()[0] ?? [])
    .find((other) => other.workspace !== workspace && lastActive(other) > lastActive(run) && isNear(other.workspace));
  if (!later) return;
  const fault = `the last run was in ${quote(later.workspace)}, so run this there`;
  throw new PosternError("denied", `${fault}; the last one in ${quote(workspace)} is older: ${wayOut}`);
}

/** Takes a run's changes back: all of them with its commits, or only those in `paths`. `redo` takes an undo back. */
export async function undoRun(
  options: ReviewOptions & { redo?: boolean | undefined },
  notice: (message: string) => void,
): Promise<Report> {
  const outcome = await chooseOutcome(options, notice);
  if (outcome.run.unrecorded) throw new PosternError("not_found", unrecorded(outcome.run));
  if (options.run === undefined && outcome.run.startedAt > 0)
    refuseIfAmbiguous(outcome, realPath(resolve(options.workspace ?? ".")));
  return undo(outcome, options.redo ?? false);
}

/**
 * Brings held changes home, or with `drop` gives them up. A conflict is taken only when its path is named, refs when
 * none is. The work of a branch is merged.
 */
export async function applyWaiting(
  options: ReviewOptions & { drop?: boolean | undefined },
  notice: (message: string) => void,
): Promise<Report> {
  const work = options.drop ? undefined : await branchNamed(options, notice);
  if (work) {
    const { workspace } = work.checkout;
    const paths = (options.paths ?? []).map((path) => treePathOf(path, options.workspace ?? ".", workspace));
    return merge(Records.of(workspace), work, paths);
  }
  const { records, workspace, runs, waiting: all } = await findRecords(options, notice);
  const run = options.run === undefined ? undefined : findRun(runs, options.run);
  const held = heldRefsOf(records, run?.id);
  // A held commit may be built on an earlier run's, whose files go with it.
  const ids = run && [run.id, ...held.flatMap(({ runs }) => runs)];
  const waiting = all.filter(({ waits }) => !ids || ids.includes(waits?.run ?? ""));
  const choose = chooser(options, workspace, waiting, (path) => `nothing waits at ${path}`);
  const chosen = choose(waiting, options.drop ? () => false : makesFolder);
  const left = options.paths?.length ? [] : chosen.filter(({ waits }) => waits?.state === "conflict");
  const due = left.length > 0 ? chosen.filter(({ waits }) => waits?.state !== "conflict") : chosen;
  const nothing = { lines: ["nothing is held"], refusals: [] };
  const refs = options.paths?.length ? [] : held;
  const act = () => (options.drop ? discard(records, due, refs) : apply(records, workspace, due, refs));
  const report: Report = due.length + refs.length === 0 ? nothing : await act();
  const done = options.drop ? "dropped" : "applied";
  if (refs.length < held.length)
    report.lines.push(`still held, and ${done} when you name no path: ${some(held.flatMap(heldNames))}`);
  if (left.length > 0)
    report.lines.push(`these conflict with yours, so they are ${done} only when you name them: ${some(namesOf(left))}`);
  return report;
}
