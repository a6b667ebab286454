import { plainEntry } from "../files/entry.ts";
import { Side } from "../files/side.ts";
import { parentOf } from "../files/tree-path.ts";
import type { Change } from "./change-log.ts";
import { Recording } from "./recording.ts";
import type { Records } from "./records.ts";
import { restore } from "./restore.ts";
import { type Report, report, swapped } from "./undo.ts";
import { dropWaiting } from "./waiting.ts";
import { namesOf, some } from "./wording.ts";

/** A conflict is applied over whatever the user has now, and in a folder that they may have deleted. */
async function againstToday(side: Side, changes: Change[]): Promise<Change[]> {
  const steps = new Map<string, Change>();
  function provideFolder(path: string): void {
    if (path === "" || steps.has(path) || side.findExactly(path)) return;
    provideFolder(parentOf(path));
    steps.set(path, { path, after: { kind: "folder", mode: 0o755, size: 0 } });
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

/** Brings waiting changes home, as a run of its own that `undo` takes back. */
export function apply(records: Records, workspace: string, changes: Change[]): Promise<Report> {
  return records.locked(async () => {
    using side = new Side(workspace);
    const steps = await againstToday(side, changes);
    const byPath = new Map(steps.map((step) => [step.path, step]));
    const recording = Recording.begin(records, {
      kind: "run",
      command: "postern apply",
      workspace,
      tree: workspace,
      startedAt: Date.now(),
    });
    const { objects } = recording.changes;
    const logs = records.waiting();
    for (const { after } of steps) for (const log of logs) if (after) objects.adopt(log.objects, after);
    const files = await restore(steps.map(swapped), {
      tree: workspace,
      records,
      objects,
      before: (step) => {
        recording.changes.add(swapped(step));
        // At once, or a run that is going would take the new file for an edit of the user's that conflicts.
        dropWaiting(records, [byPath.get(step.path) as Change], logs);
      },
    });
    const refused = new Set(files.refused.map(([path]) => path));
    for (const path of refused) recording.changes.set(path, []);
    dropWaiting(
      records,
      changes.filter(({ path }) => !refused.has(path)),
      logs,
    );
    const run = await recording.end([workspace]);
    const { lines, refusals } = report("applied", { ...files, done: files.done.map(swapped) });
    if (lines.length === 0) records.forget([run]);
    return { lines: lines.length > 0 ? [...lines, `postern undo --run ${run.id} takes this back`] : [], refusals };
  });
}

/** Gives waiting changes up for good. */
export function discard(records: Records, changes: Change[]): Promise<Report> {
  return records.locked(() => {
    dropWaiting(records, changes);
    return { lines: [`dropped ${some(namesOf(changes))}`], refusals: [] };
  });
}
