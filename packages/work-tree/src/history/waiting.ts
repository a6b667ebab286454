import { join } from "node:path";
import { type Change, ChangeLog, isSame } from "./change-log.ts";
import { heldNames, releaseHeld, type StoredHeld, undoHeldRefs } from "./held-refs.ts";
import type { Outcome } from "./outcome.ts";
import type { Records } from "./records.ts";
import { namesOf, type Report, some } from "./wording.ts";

/** All that is held or kept aside for a work tree, by path, and for each path the oldest first. */
export const waitingChanges = (records: Records): Change[] =>
  records.waiting().flatMap((log) => log.all().filter(({ waits }) => waits?.state !== "dropped"));

/** Gives changes up. A held one stays listed as dropped, until its copy has followed the user's version. */
export function dropWaiting(records: Records, changes: Change[], logs = records.waiting()): void {
  for (const log of logs) {
    for (const { path, after, waits: given } of changes) {
      const isGiven = (one: Change) => one.waits?.state === given?.state && isSame(one.after, after);
      if (!log.of(path).some(isGiven)) continue;
      const remaining = log.of(path).flatMap((one): Change | [] => {
        if (!isGiven(one)) return one;
        return one.waits?.state === "held" && one.waits.stamp !== undefined
          ? { ...one, waits: { ...one.waits, state: "dropped" } }
          : [];
      });
      log.set(path, remaining);
    }
    log.close();
  }
}

/** Gives waiting changes up for good. */
export function discard(records: Records, changes: Change[], refs: StoredHeld[]): Promise<Report> {
  return records.locked(async () => {
    dropWaiting(records, changes);
    for (const held of refs) await releaseHeld(held);
    return { lines: [`dropped ${some([...refs.flatMap(heldNames), ...namesOf(changes)])}`], refusals: [] };
  });
}

/** Held work goes with the run that made it. A redo makes it something to apply again. */
export async function undoHeld({ run, records, waiting, chosen }: Outcome, redo: boolean): Promise<Report> {
  const dropped = new ChangeLog(join(records.folderOf(run.id), "dropped"));
  const held = redo ? dropped.all() : waiting.filter(({ waits }) => waits?.state === "held" && waits.run === run.id);
  const kept = records.waitingIn("redone");
  for (const change of held) {
    const { path, after, waits } = change;
    const [from, to] = redo ? [[dropped], kept] : [records.waiting(), dropped];
    for (const { objects } of from) if (after) to.objects.adopt(objects, after);
    to.set(path, [{ ...change, waits: waits && { ...waits, stamp: undefined } }]);
    if (redo) dropped.set(path, []);
  }
  if (!redo) dropWaiting(records, held);
  for (const log of [dropped, kept]) log.close();
  const refs = chosen ? { names: [], refusals: [] } : await undoHeldRefs(records, run.id, redo);
  const names = [...refs.names, ...namesOf(held)];
  const line = `${redo ? "holds again, for postern apply" : "dropped what was held"}: ${some(names)}`;
  return { lines: names.length > 0 ? [line] : [], refusals: refs.refusals };
}
