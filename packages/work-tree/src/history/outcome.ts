import { debugFailure } from "@postern/protocol";
import { readAt } from "../files/content.ts";
import { idOf } from "../files/entry.ts";
import { Side } from "../files/side.ts";
import type { Change, ChangeLog } from "./change-log.ts";
import type { History } from "./git-history.ts";
import type { StoredHeld } from "./held-refs.ts";
import type { ReadBytes } from "./patch.ts";
import type { RecordedRun, Records } from "./records.ts";
import { isRunByHost } from "./run-by-host.ts";
import { apartFromInstalls, historyLines, nameOf, some, statusOf, worthListing } from "./wording.ts";

const MOST_RISKS_NAMED = 20;

/** What a run did, or has done so far. */
export interface Outcome {
  run: RecordedRun;
  records: Records;
  log: ChangeLog;
  changes: Change[];
  /** What has not come home. */
  waiting: Change[];
  heldRefs: StoredHeld[];
  histories: History[];
  /** The user has named paths, and only those are here. */
  chosen?: boolean;
  read: ReadBytes;
}

/** Finds bytes in the stores, or else in the tree, which has what a run that is still going has left there. */
export function readerOf(tree: string, logs: ChangeLog[]): ReadBytes {
  return (path, entry) => {
    try {
      using side = new Side(tree);
      using content = logs.find(({ objects }) => objects.has(entry))?.objects.open(entry) ?? side.read(path);
      if (content.size !== entry.size) return undefined;
      const bytes = content.bytes ?? readAt(content.fd as number, Buffer.allocUnsafe(content.size), 0);
      return idOf(bytes) === entry.id ? bytes : undefined;
    } catch (error) {
      return debugFailure("reading a recorded file")(error);
    }
  };
}

/** Whether both sides of a change are known, so that it can be shown, undone and redone. */
export const isRecorded = ({ before, after }: Change): boolean => !before?.leftOut && !after?.leftOut;

const line = (title: string, names: string[], most?: number) =>
  names.length > 0 ? [`${title}: ${some(names, most)}`] : [];
const distinct = (changes: Change[]) => [...new Set(changes.map(nameOf))];

/** Names the changes that the host is likely to run, if there are any. */
export function riskLines(changes: Change[], read: ReadBytes): string[] {
  const risks = distinct(changes.filter((change) => isRunByHost(read, change)));
  return line("your machine may run these, so read them first", risks, MOST_RISKS_NAMED);
}

/** A few printable lines on what a run changed. There are none if it changed nothing. */
export function closingLines({
  changes: all,
  histories,
  read,
}: Pick<Outcome, "changes" | "histories" | "read">): string[] {
  const { changes: rest, installs } = apartFromInstalls(all);
  const changes = worthListing(rest);
  const files = (["added", "changed", "deleted"] as const).flatMap((status) => {
    const names = distinct(changes.filter((change) => statusOf(change) === status));
    return line(`${names.length} ${status}`, names);
  });
  return [
    ...files,
    ...line("dependencies changed", installs),
    ...histories.flatMap(historyLines),
    ...riskLines(changes, read),
  ];
}
