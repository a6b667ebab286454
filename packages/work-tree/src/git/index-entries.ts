import type { TreePath } from "../files/tree-path.ts";
import { type Given, givenOf } from "./blobs.ts";
import type { Git, GitCall } from "./git.ts";

const FLAGS = { absent: "skip-worktree", assumed: "assume-unchanged" };

/** Each path's rows of `ls-files --stage -z`, which are several in a conflict. `absent`: it is left out on purpose. */
export type Entries = Map<TreePath, { rows: string; absent?: boolean; assumed?: boolean }>;

/** A path's rows on both sides of a change. They are empty where the index lacks it. */
export type IndexChange = [path: TreePath, before: string, after: string];

const split = (rows: string): string[] => rows.split("\0").slice(0, -1);

export const rowsIn = (entries: Entries, path: TreePath): string => entries.get(path)?.rows ?? "";
export const givenIn = (rows: string): Given[] => split(rows).map(givenOf);
export const blobsIn = (rows: string): string[] =>
  givenIn(rows).flatMap(({ mode, id }) => (mode === "160000" ? [] : id));

export const pathsIn = (entries: Entries, kind: "merged" | "unmerged"): TreePath[] =>
  [...entries].flatMap(([path, { rows }]) => (/^\S+ \S+ 0\t/.test(rows) === (kind === "merged") ? path : []));

export async function readEntries(git: Git): Promise<Entries> {
  const entries: Entries = new Map();
  for (const row of await git.records(["ls-files", "--stage", "-v", "-z"])) {
    const path = row.slice(row.indexOf("\t") + 1);
    const rows = `${rowsIn(entries, path)}${row.slice(2)}\0`;
    entries.set(path, { rows, absent: /^s/i.test(row), assumed: /^[a-z]/.test(row) });
  }
  return entries;
}

export function indexChanges(before: Entries, after: Entries, paths = new Set([...before.keys(), ...after.keys()])) {
  return [...paths]
    .filter((path) => rowsIn(before, path) !== rowsIn(after, path))
    .map((path): IndexChange => [path, rowsIn(before, path), rowsIn(after, path)]);
}

async function update(git: Git, flags: string[], records: string[]): Promise<void> {
  if (records.length > 0) await git.bytes(["update-index", "-z", ...flags], { records });
}

/** Git drops any path that it would not check out, such as one in `.git`. */
export function setEntries(git: Git, changes: IndexChange[]): Promise<void> {
  // Mode 0 takes every stage of a path out.
  const removals = changes.map(([path, before, after]) => `0 ${(before || after).split(" ")[1]}\t${path}`);
  return update(git, ["--index-info"], [...removals, ...changes.flatMap(([, , after]) => split(after))]);
}

/** Like `setEntries`, but what was staged again meanwhile stays as it is. Returns whether anything changed. */
export async function setUnchangedEntries(git: Git, changes: IndexChange[]): Promise<boolean> {
  const now = changes.length > 0 ? await readEntries(git) : new Map();
  const due = changes.filter(([path, before]) => rowsIn(now, path) === before);
  await setEntries(git, due);
  return due.length > 0;
}

export const markEntries = (git: Git, paths: TreePath[], flag: keyof typeof FLAGS, on = true): Promise<void> =>
  update(git, [`--${on ? "" : "no-"}${FLAGS[flag]}`, "--stdin"], paths);

/** Marks as absent all that lies outside the repository's folder `prefix`. */
export async function markOutside(git: Git, prefix: string): Promise<void> {
  const outside = prefix ? await git.records(["ls-files", "-z", "--", `:(exclude,literal)${prefix}`]) : [];
  await markEntries(git, outside, "absent");
}

/** Gives the entries the stat data of their files. It reads only the files whose data does not fit. */
export const refreshEntries = (git: Git, call?: GitCall): Promise<unknown> =>
  git.bytes(["update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh"], { ...call, accept: [1] });
