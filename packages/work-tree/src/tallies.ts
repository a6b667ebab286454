import { resolve } from "node:path";
import { realPath } from "@postern/system";
import { checkoutsNamed, isAbandoned } from "./branches/checkouts.ts";
import { BranchWork } from "./branches/work.ts";
import type { Change } from "./history/change-log.ts";
import { heldNames, heldRefsOf } from "./history/held-refs.ts";
import { Records } from "./history/records.ts";
import { waitingChanges } from "./history/waiting.ts";
import { namesOf } from "./history/wording.ts";

// What other commands say of a run's changes in passing.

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

/** The work on a branch that has a checkout under that record root. */
export function workOnBranch(workspace: string, branch: string, root?: string): BranchWork | undefined {
  const [checkout] = checkoutsNamed(branch, workspace, root);
  return checkout?.branch === branch && !isAbandoned(checkout) ? new BranchWork(checkout) : undefined;
}

/**
 * How many files a run has changed, and how many changes of its are held. An install counts as one. On a branch it is all
 * that a merge would bring, and git looks at each file's times to tell.
 */
export async function changesSoFar(
  workspace: string,
  { branch, root, session }: Partial<Record<"branch" | "root" | "session", string | undefined>>,
): Promise<{ changed: number; held: number }> {
  if (branch !== undefined) {
    const work = workOnBranch(workspace, branch, root);
    return { changed: (await work?.count()) ?? 0, held: work?.held.flatMap(heldNames).length ?? 0 };
  }
  const records = Records.of(realPath(workspace));
  const runs = records.runs().filter((run) => session !== undefined && run.session === session);
  const waiting = waitingChanges(records).filter(({ waits }) => runs.some(({ id }) => id === waits?.run));
  return {
    changed: namesOf(runs.flatMap((run) => records.changesOf(run).all())).length,
    held: namesOf(waiting).length + runs.flatMap(({ id }) => heldRefsOf(records, id).flatMap(heldNames)).length,
  };
}
