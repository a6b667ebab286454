import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { codeOf, debugFailure } from "@postern/protocol";
import { ownIdentity } from "@postern/system";
import {
  compareSnapshots,
  type History,
  historySince,
  indexSnapshot,
  loadSnapshot,
  readPosition,
  type Snapshot,
  saveSnapshot,
  takeSnapshot,
} from "@postern/work-tree";
import type { Outcome } from "./store.ts";
import { isRunning, lastActive, type RecordedRun, Store, type Waiting } from "./store.ts";
import { closingLines } from "./summary.ts";

export type RunFacts = Pick<RecordedRun, "name" | "command" | "workspace" | "tree" | "branch" | "gitDir">;

function alongside(store: Store, run: RecordedRun): RecordedRun[] {
  const end = (one: RecordedRun) => (isRunning(one) ? Number.POSITIVE_INFINITY : lastActive(one));
  const overlaps = (other: RecordedRun) => other.startedAt < end(run) && run.startedAt < end(other);
  return store.runs().filter((other) => other.id !== run.id && other.tree === run.tree && overlaps(other));
}

function outcomeOf(store: Store, run: RecordedRun, after: Snapshot, history: History | undefined): Outcome {
  const changes = compareSnapshots(store.objects, loadSnapshot(store.objects, run.before), after);
  return { run, store, changes, history, alongside: alongside(store, run) };
}

async function look(store: Store, run: RecordedRun): Promise<[Snapshot, History | undefined]> {
  const { objects } = store;
  const { tree, before, gitDir, position } = run;
  const snapshot = await takeSnapshot(tree, objects, { previous: loadSnapshot(objects, before) });
  // The files can still be undone when the repository has gone.
  const history =
    gitDir &&
    position &&
    historySince(gitDir, position, store.fileOf(run, "index")).catch(debugFailure("reading what a run did in git"));
  return [snapshot, (await history) || undefined];
}

async function close(store: Store, open: RecordedRun, killed: boolean): Promise<RecordedRun> {
  const began = Date.now();
  const [snapshot, history] = await look(store, open);
  indexSnapshot(store.objects, snapshot, began);
  const run = { ...open, after: saveSnapshot(store.objects, snapshot), history, endedAt: Date.now(), killed };
  run.summary = closingLines(outcomeOf(store, run, snapshot, history));
  store.save(run);
  rmSync(store.fileOf(run, "index"), { force: true });
  return run;
}

const wasKilled = (run: RecordedRun): boolean => !run.after && !isRunning(run);

async function closeKilled(store: Store): Promise<void> {
  // One whose tree has gone stays open until it expires.
  for (const run of store.runs().filter(wasKilled))
    await close(store, run, true).catch(debugFailure("closing a killed run"));
}

/** Records the end of the work tree's runs whose process died. The sooner, the fewer later edits count as theirs. */
export async function finishKilledRuns(workspace: string, waiting?: Waiting): Promise<void> {
  const store = Store.of(workspace);
  if (store.runs().some(wasKilled)) await store.locked(() => closeKilled(store), waiting);
}

async function snapshotNow(store: Store, tree: string, signal: AbortSignal | undefined): Promise<Snapshot> {
  const { objects } = store;
  const last = store.runs().find((run) => run.tree === tree);
  try {
    const previous = last && loadSnapshot(objects, last.after ?? last.before);
    return await takeSnapshot(tree, objects, { previous, signal });
  } catch (error) {
    if (codeOf(error) !== "not_found") throw error;
    // The last snapshot is damaged, and this one does without it.
    return takeSnapshot(tree, objects, { signal });
  }
}

/** Records the tree and the repository as they are before a run. */
export function beginRun(facts: RunFacts, waiting: Waiting = {}): Promise<{ run: RecordedRun; snapshot: Snapshot }> {
  const store = Store.of(facts.workspace);
  const { tree, gitDir, branch } = facts;
  const id = randomBytes(3).toString("hex");
  return store.locked(async () => {
    await closeKilled(store);
    const taking = snapshotNow(store, tree, waiting.signal);
    const reading = gitDir ? readPosition(gitDir, branch, store.fileOf({ id }, "index")) : undefined;
    // With no git, or a repository that it cannot read, the files are still recorded.
    const [snapshot, position] = await Promise.all([
      taking,
      reading?.catch(debugFailure("reading where git stands")),
    ]).catch((error) => {
      store.forget({ id });
      throw error;
    });
    const before = saveSnapshot(store.objects, snapshot);
    const run = { id, ...facts, process: ownIdentity(), startedAt: Date.now(), before, position };
    store.save(run);
    return { run, snapshot };
  }, waiting);
}

/** Records them again, once no sandbox of the run is left. */
export function endRun(run: RecordedRun, waiting?: Waiting): Promise<RecordedRun> {
  const store = Store.of(run.workspace);
  return store.locked(() => close(store, run, false), waiting);
}

export async function readOutcome(run: RecordedRun, waiting?: Waiting): Promise<Outcome> {
  const store = Store.of(run.workspace);
  if (run.after) return outcomeOf(store, run, loadSnapshot(store.objects, run.after), run.history);
  return outcomeOf(store, run, ...(await store.locked(() => look(store, run), waiting)));
}
