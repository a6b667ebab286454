import { existsSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { debugFailure, PosternError, quote } from "@postern/protocol";
import { projectRoot } from "@postern/settings";
import { fateOf, findTop, isWithin, realPath, writeWhole } from "@postern/system";
import { lastUseOf } from "./branches/branch.ts";
import { BranchFiles } from "./branches/branch-files.ts";
import { type About, readAbout } from "./copies/about.ts";
import { listCopies } from "./copies/copies.ts";
import { isUnder, type TreePath, toTreePath } from "./files/tree-path.ts";
import { apply, discard } from "./history/apply.ts";
import type { Change } from "./history/change-log.ts";
import { type DiffLine, diffLines, statLines } from "./history/diff.ts";
import { heldNames, heldRefsOf } from "./history/held-refs.ts";
import { type Outcome, readerOf } from "./history/outcome.ts";
import { Recording } from "./history/recording.ts";
import { lastActive, type RecordedRun, Records } from "./history/records.ts";
import { historySince, listChanges } from "./history/snapshots.ts";
import { type Report, undo } from "./history/undo.ts";
import { waitingChanges } from "./history/waiting.ts";
import { namesOf, some } from "./history/wording.ts";
import { WorkTree } from "./work-tree.ts";

/** Which recorded run is meant, and which of its changes. */
export interface ReviewOptions {
  /** The work tree, or a folder in it. The current folder by default. */
  workspace?: string | undefined;
  /** A run's id, name or branch. The last run by default. */
  run?: string | undefined;
  /** Files and folders, from that folder. All by default. */
  paths?: string[] | undefined;
}

/** Brings home what killed runs left under the record root that has this copy or checkout. */
async function finishUnder(
  folder: string,
  about: Pick<About, "workspace" | "workPath" | "owner"> | undefined,
  notice: (message: string) => void,
): Promise<void> {
  if (!about || !existsSync(about.workspace)) return;
  const { workspace, workPath, owner } = about;
  const place = { workspace, workPath, owner, root: join(folder, "../../..") };
  const tree = new WorkTree({
    ...place,
    shared: false,
    protectGit: true,
    orphanMs: 0,
    mostCheckouts: 0,
    notice,
  });
  await tree.open().finally(() => tree.close());
}

/** Lists the changes of a record of format 1, once. One that was killed ends here. */
async function upgrade(records: Records, run: RecordedRun): Promise<void> {
  const { snapshots, id, tree } = run;
  const log = records.changesOf(run);
  if (!snapshots || (run.endedAt ? existsSync(join(log.folder, "listed")) : fateOf(run.process) === "alive")) return;
  await listChanges(snapshots, tree, log);
  log.close();
  writeWhole(join(log.folder, "listed"), "");
  if (run.endedAt) return;
  const histories = await historySince(snapshots, `${records.folderOf(id)}.index`);
  records.save({ ...run, histories, endedAt: Date.now(), killed: true });
}

/** Finishes the work of a work tree's runs whose process died, and ends their records. */
export async function finishKilledRuns(
  workspace: string,
  notice: (message: string) => void,
  root = projectRoot(workspace),
): Promise<void> {
  const records = Records.of(workspace);
  // A run that was killed before anything had come home has no record yet.
  for (const { path, ...copy } of listCopies(root)) {
    if (copy.workspace !== workspace || !copy.unfinished || copy.inUse) continue;
    await finishUnder(path, readAbout(path), notice).catch(debugFailure("finishing a killed run"));
  }
  const open = () => records.runs().filter(({ endedAt, process }) => !endedAt && fateOf(process) !== "alive");
  const aboutOf = ({ copy, checkout }: RecordedRun) =>
    copy ? readAbout(copy) : checkout ? lastUseOf(checkout) : undefined;
  for (const [folder, run] of new Map(open().map((run) => [run.copy ?? run.checkout, run]))) {
    if (folder) await finishUnder(folder, aboutOf(run), notice).catch(debugFailure("finishing a killed run"));
  }
  for (const run of open()) {
    if (run.snapshots) await upgrade(records, run).catch(debugFailure("ending a killed run's record"));
    else if ((run.copy ?? run.checkout) ? aboutOf(run)?.record !== run.id : fateOf(run.process) === "dead") {
      await new Recording(records, run).end([run.tree], true);
    }
  }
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

function findRun(runs: RecordedRun[], wanted: string | undefined): RecordedRun | undefined {
  const run = runs.find(({ id, name, branch }) => wanted === undefined || [id, name, branch].includes(wanted));
  if (run || wanted === undefined) return run;
  throw new PosternError("not_found", `no recorded run is ${quote(wanted)}: see postern diff --list`);
}

/** With no run named, what waits is that of every run. */
async function chooseOutcome(options: ReviewOptions, notice: (message: string) => void): Promise<Outcome> {
  const { records, workspace, runs, waiting: all } = await findRecords(options, notice);
  const expired: RecordedRun = {
    id: "none",
    kind: "run",
    command: "",
    workspace,
    tree: workspace,
    startedAt: 0,
    endedAt: 1,
    histories: [],
  };
  const run = findRun(runs, options.run) ?? expired;
  await upgrade(records, run);
  const log = records.changesOf(run);
  if (run.checkout && !run.endedAt && !run.unrecorded) await new BranchFiles(run.checkout).compare(log);
  const [changes, waiting] = [log.all(), all.filter(({ waits }) => options.run === undefined || waits?.run === run.id)];
  const choose = chooser(
    options,
    workspace,
    [...changes, ...waiting],
    (path) => `run ${run.id} did not change ${path}`,
  );
  const chosen = Boolean(options.paths?.length);
  const read = readerOf(run.tree, [log, ...records.waiting()]);
  return {
    run,
    records,
    log,
    read,
    chosen,
    changes: choose(changes, losesFolder),
    waiting: choose(waiting, makesFolder),
    heldRefs: chosen ? [] : heldRefsOf(records, options.run && run.id),
    histories: chosen ? [] : run.histories,
  };
}

const unrecorded = ({ id }: RecordedRun) =>
  `run ${id} kept no record, as --no-snapshot asked: postern diff --list shows earlier runs`;

/** A run's changes and those that wait, made a file at a time as they are read, and what the reader should know. */
export async function diffRun(
  options: ReviewOptions & { stat?: boolean | undefined },
  notice: (message: string) => void,
): Promise<{ lines: Iterable<DiffLine>; notes: string[] }> {
  const outcome = await chooseOutcome(options, notice);
  const { run, changes, waiting, heldRefs } = outcome;
  const isEmpty = changes.length + waiting.length + heldRefs.length === 0;
  const notes = [
    ...(run.unrecorded
      ? [unrecorded(run)]
      : isEmpty
        ? [`run ${run.id} changed no files: --list shows earlier runs`]
        : []),
    ...(run.snapshots && !run.snapshots.after
      ? [`run ${run.id} was killed, so every change until its record ended counts as its own`]
      : []),
    ...(run.endedAt ? [] : [`run ${run.id} is still going, so these are its changes so far`]),
  ];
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

/** Brings held changes home, or with `drop` gives them up. A conflict is taken only when its path is named, refs when none is. */
export async function applyWaiting(
  options: ReviewOptions & { drop?: boolean | undefined },
  notice: (message: string) => void,
): Promise<Report> {
  const { records, workspace, runs, waiting: all } = await findRecords(options, notice);
  const run = options.run === undefined ? undefined : findRun(runs, options.run);
  const held = heldRefsOf(records, run?.id);
  // A held commit may be built on an earlier run's, whose files go with it.
  const ids = run && [run.id, ...held.flatMap(({ runs }) => runs)];
  const waiting = all.filter(({ waits }) => !ids || ids.includes(waits?.run ?? ""));
  const chosen = chooser(
    options,
    workspace,
    waiting,
    (path) => `nothing waits at ${path}`,
  )(waiting, options.drop ? () => false : makesFolder);
  const left = options.paths?.length ? [] : chosen.filter(({ waits }) => waits?.state === "conflict");
  const due = left.length > 0 ? chosen.filter(({ waits }) => waits?.state !== "conflict") : chosen;
  const nothing = { lines: ["nothing is held"], refusals: [] };
  const refs = options.paths?.length ? [] : held;
  const act = () => (options.drop ? discard(records, due, refs) : apply(records, workspace, due, refs));
  const report: Report = due.length + refs.length === 0 ? nothing : await act();
  if (refs.length < held.length)
    report.lines.push(
      `still held, and ${options.drop ? "dropped" : "applied"} when you name no path: ${some(held.flatMap(heldNames))}`,
    );
  if (left.length > 0)
    report.lines.push(
      `these conflict with yours, so they are ${options.drop ? "dropped" : "applied"} only when you name them: ${some(namesOf(left))}`,
    );
  return report;
}

/** Whether something that this run changed is held. */
export function heldBy(workspace: string, id: string): boolean {
  const records = Records.of(realPath(workspace));
  const isOwn = ({ waits }: Change) => waits?.state === "held" && waits.run === id;
  return heldRefsOf(records, id).length > 0 || waitingChanges(records).some(isOwn);
}

/** The closing lines of the runs that have this session in the work tree's journal. */
export function changesOfSession(workspace: string, session: string): string[] | undefined {
  const runs = Records.of(realPath(resolve(workspace)))
    .runs()
    .filter((run) => run.session === session);
  return runs.length > 0 ? runs.toReversed().flatMap(({ summary = [] }) => summary) : undefined;
}
