import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { codeOf, messageOf, PosternError, quote } from "@postern/protocol";
import type { Entry, Found } from "../files/entry.ts";
import { type Intent, isGone, Side } from "../files/side.ts";
import type { TreePath } from "../files/tree-path.ts";
import { type Change, isSame } from "./change-log.ts";
import { LineLog } from "./line-log.ts";
import type { Objects } from "./objects.ts";
import type { Records } from "./records.ts";

const JOURNAL = { what: "the journal of an undo", version: 1 };
const CHANGED = "it was changed again since";

export interface Restored {
  done: Change[];
  /** Left as they are, each with the reason. */
  refused: [TreePath, string][];
}

export interface RestoreParts {
  tree: string;
  /** The caller holds its lock. */
  records: Records;
  /** Has the contents that are wanted, and gets those that are displaced. */
  objects: Objects;
  /** Is told of each change just before its path is touched. */
  before?(change: Change): void;
}

const refusal = (reason: string) => new PosternError("denied", reason);
const isFolder = (entry: Entry | undefined) => entry?.kind === "folder";

/** What is at the path now. A file is read only if it could be one of the change's sides. */
async function current(side: Side, { path, before, after }: Change): Promise<Found | undefined> {
  const found = side.findExactly(path);
  const isComparable = [before, after].some((one) => one?.id && one.kind === found?.kind && one.size === found.size);
  return isComparable ? side.identify(path) : found;
}

/** Whether there is work to do. Throws if doing it would destroy something that no record holds. */
function isDue(now: Entry | undefined, { before, after }: Change): boolean {
  if (isSame(before, now)) return false;
  if (before?.leftOut) throw refusal(`the snapshot has no copy of it (${before.leftOut})`);
  // An undo that was cut short may have removed the one kind, and not yet made the other, or not yet set its mode.
  if (!now && (after?.leftOut || isFolder(before) !== isFolder(after))) return true;
  if (after?.leftOut) throw refusal(`what is there now has no copy (${after.leftOut}), so move it away first`);
  if (isSame(after, now) || (isFolder(now) && isFolder(after) && !isFolder(before))) return true;
  if (isFolder(now) && isFolder(before) && !isFolder(after)) return false;
  throw refusal(CHANGED);
}

function reasonOf(error: unknown): string {
  if (error instanceof PosternError) return messageOf(error);
  if (codeOf(error) === "changed" || codeOf(error) === "EEXIST") return CHANGED;
  if (codeOf(error) === "ENOTEMPTY") return "it is a folder that still holds something";
  if (codeOf(error) === "ENOSPC") return "the disk is full: free some space, and run this again";
  if (isGone(error)) return "its folder has gone, or has become a link or a file";
  return `it cannot be read or written (${codeOf(error)})`;
}

/** Replaces or removes a file or a link, once what it displaces is stored. */
async function replace(
  side: Side,
  { objects, before }: RestoreParts,
  change: Change,
  expected?: Found,
  wanted?: Entry,
) {
  using content = wanted && objects.open(wanted);
  const damaged = () => refusal(`its stored copy ${quote(objects.pathOf(wanted?.id ?? ""))} is missing or damaged`);
  if (wanted && !content) throw damaged();
  await side.replace(change.path, {
    expected,
    content,
    before: async () => {
      if (content?.id !== wanted?.id) throw damaged();
      if (expected && !objects.has(expected)) await objects.store(side, change.path);
      before?.(change);
    },
  });
}

/**
 * Takes each path from its `after` back to its `before`, unless it is by now neither. So nothing is lost, the same call
 * finishes one that was cut short, and the call with the sides swapped takes it back.
 */
export async function restore(changes: Change[], parts: RestoreParts): Promise<Restored> {
  const path = join(parts.records.path, "restoring.jsonl");
  const journal = new LineLog<{ tree?: string; intent?: Intent | undefined }>(JOURNAL, path);
  const { tree: earlierTree, intent: unfinished } = [...journal.read()].at(-1) ?? {};
  using earlier = earlierTree && unfinished ? new Side(earlierTree) : undefined;
  earlier?.recover(unfinished as Intent);
  const { tree } = parts;
  using side = new Side(tree, {
    owner: statSync(tree),
    journal: (intent) => intent && journal.append({ tree, intent }),
  });
  const [due, refused] = [new Map<Change, Found | undefined>(), new Map<TreePath, string>()];
  async function each(chosen: Change[], act: (change: Change, now: Found | undefined) => Promise<unknown>) {
    for (const change of chosen) {
      if (!refused.has(change.path))
        await act(change, due.get(change)).catch((error) => refused.set(change.path, reasonOf(error)));
    }
  }
  await each(changes, async (change) => {
    const now = await current(side, change);
    if (isDue(now, change)) due.set(change, now);
  });
  // A change of kind needs two halves.
  await each([...due.keys()].reverse(), async (change, now) => {
    if (!now || (change.before && isFolder(change.before) === isFolder(now))) return;
    if (isFolder(now)) parts.before?.(change);
    await (isFolder(now) ? side.removeFolder(change.path) : replace(side, parts, change, now));
    due.set(change, undefined);
  });
  await each([...due.keys()], async (change, now) => {
    const { path, before: wanted } = change;
    if (wanted?.kind !== "folder") return wanted && replace(side, parts, change, now, wanted);
    parts.before?.(change);
    if (!now) await side.makeFolder(path, wanted.mode);
  });
  await each(
    [...due.keys()].reverse(),
    async ({ path, before }) => before?.kind === "folder" && side.setMode(path, before.mode),
  );
  journal.close();
  rmSync(path, { force: true });
  return { done: [...due.keys()].filter(({ path }) => !refused.has(path)), refused: [...refused] };
}
