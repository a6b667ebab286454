import { type Change, isSame } from "./change-log.ts";
import type { Records } from "./records.ts";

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
