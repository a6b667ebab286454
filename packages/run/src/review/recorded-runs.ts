import { dirname, relative, resolve } from "node:path";
import { PosternError, quote } from "@postern/protocol";
import { isWithin, markWritable, realPath } from "@postern/system";
import { isUnder, type TreePath, toTreePath } from "@postern/work-tree";
import { finishKilledRuns, readOutcome } from "./recording.ts";
import type { Outcome } from "./store.ts";
import { isRunning, type RecordedRun, Store, type Waiting } from "./store.ts";

/** Which recorded run is meant, and which of its changes. */
export interface ReviewOptions extends Waiting {
  /** The work tree, or a folder in it. The current folder by default. */
  workspace?: string | undefined;
  /** A run's id, name or branch. The last run by default. */
  run?: string | undefined;
  /** Files and folders, from that folder. All by default. */
  paths?: string[] | undefined;
}

/** The runs of the nearest work tree that has any, the last one first. */
async function recordedRuns({ workspace = ".", notice }: ReviewOptions): Promise<RecordedRun[]> {
  const start = realPath(resolve(workspace));
  for (let folder = start; folder !== "/"; folder = dirname(folder)) {
    if (Store.of(folder).runs().length === 0) continue;
    markWritable(folder);
    await finishKilledRuns(folder, { notice });
    return Store.of(folder).runs();
  }
  const wayOut = "postern run records one with --agent or --snapshot";
  throw new PosternError("not_found", `no run is recorded for ${quote(start)}: ${wayOut}`);
}

export interface RunListing extends Pick<RecordedRun, "id" | "name" | "branch" | "command" | "startedAt"> {
  state: "running" | "ended" | "killed";
}

function stateOf(run: RecordedRun): RunListing["state"] {
  if (isRunning(run)) return "running";
  return run.killed === false ? "ended" : "killed";
}

export const listRuns = async (options: ReviewOptions): Promise<RunListing[]> =>
  (await recordedRuns(options)).map((run) => ({ ...run, state: stateOf(run) }));

/** The path itself is not resolved, since it may name a link that the run made. */
function treePathOf(path: string, from: string, { workspace }: RecordedRun): TreePath {
  if (path === "") throw new PosternError("invalid_request", "a path is empty: name a file or a folder");
  const whole = resolve(realPath(resolve(from)), path);
  if (isWithin(workspace, whole)) return toTreePath(relative(workspace, whole));
  throw new PosternError("invalid_request", `${quote(path)} is outside the work tree ${quote(workspace)}`);
}

/** A run's outcome. With paths, it has only the changes in them and to the folders that were lost above them. */
export async function chooseOutcome(options: ReviewOptions): Promise<Outcome> {
  const { run: wanted, paths = [], workspace = "." } = options;
  const runs = await recordedRuns(options);
  const run = runs.find(({ id, name, branch }) => wanted === undefined || [id, name, branch].includes(wanted));
  if (!run) throw new PosternError("not_found", `no recorded run is ${quote(wanted ?? "")}: see postern diff --list`);
  const outcome = await readOutcome(run, options);
  if (paths.length === 0) return outcome;

  const chosen = paths.map((path) => {
    const treePath = treePathOf(path, workspace, run);
    if (treePath === "" || outcome.changes.some((change) => isUnder(treePath, change.path))) return treePath;
    throw new PosternError("not_found", `run ${run.id} did not change ${quote(path)}: see postern diff --stat`);
  });
  const changes = outcome.changes.filter(({ path, before, after }) => {
    const lostFolder = before?.kind === "folder" && after?.kind !== "folder";
    return chosen.some((one) => isUnder(one, path) || (lostFolder && isUnder(path, one)));
  });
  return { ...outcome, changes, history: undefined };
}

/** The closing lines of the run that has this session in the work tree's journal. */
export const changesOfSession = async (workspace: string, session: string): Promise<string[] | undefined> =>
  Store.of(realPath(resolve(workspace)))
    .runs()
    .find((run) => run.session === session)?.summary;
