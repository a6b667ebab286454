import { printable } from "@postern/protocol";
import { isRecorded } from "@postern/work-tree";
import { isRunByHost } from "./run-by-host.ts";
import type { Outcome } from "./store.ts";
import { historyLines, nameOf, some, statusOf, worthListing } from "./wording.ts";

const MOST_RISKS_NAMED = 20;

/** Why the changes may not all be the run's own. */
export function caveats({ run, alongside }: Outcome): string[] {
  const others = some(alongside.map(({ name, id }) => printable(name ?? id)));
  const ended = new Date(run.endedAt ?? 0).toISOString().replace(/\.\d+/, "");
  return [
    ...(others ? [`another run worked on this tree at the same time (${others}), so some changes may be its`] : []),
    ...(run.killed ? [`run ${run.id} was killed, so every change to the tree until ${ended} counts as its own`] : []),
  ];
}

/** A few printable lines on what a run did. There are none if it did nothing. */
export function closingLines(outcome: Outcome): string[] {
  const { objects } = outcome.store;
  const changes = worthListing(outcome.changes);
  const line = (title: string, names: string[], most?: number) =>
    names.length > 0 ? [`${title}: ${some(names, most)}`] : [];
  const files = (["added", "changed", "deleted"] as const).flatMap((status) => {
    const names = changes.filter((change) => isRecorded(change) && statusOf(change) === status).map(nameOf);
    return line(`${names.length} ${status}`, names);
  });
  const unrecorded = changes.filter((change) => !isRecorded(change)).map((one) => `${nameOf(one)} (${statusOf(one)})`);
  const risks = changes.filter((change) => isRunByHost(objects, change)).map(nameOf);
  const lines = [
    ...files,
    ...line("not recorded", unrecorded),
    ...historyLines(outcome.history),
    ...line("your machine may run these, so read them first", risks, MOST_RISKS_NAMED),
  ];
  return lines.length > 0 ? [...lines, ...caveats(outcome)] : [];
}
