import { firstFew, printable } from "@postern/protocol";
import { dependencyFolderOf } from "../files/names.ts";
import { isUnder, type TreePath, textOf } from "../files/tree-path.ts";
import type { Change } from "./change-log.ts";
import type { History } from "./git-history.ts";

const MOST_NAMED = 5;
const MOST_CHARACTERS = 120;
const MOST_DEPENDENCIES_LISTED = 20;

export interface Report {
  /** Printable, as are the refusals. */
  lines: string[];
  /** What was left as it is, a line each. */
  refusals: string[];
}

export const joined = (reports: Report[]): Report => ({
  lines: reports.flatMap(({ lines }) => lines),
  refusals: reports.flatMap(({ refusals }) => refusals),
});

export const counted = (count: number, thing: string): string => `${count} ${thing}${count === 1 ? "" : "s"}`;

export const shown = (path: TreePath): string => printable(textOf(path));

/** The first few of a list. A long name loses its start, since the end tells more. */
export function some(names: string[], most = MOST_NAMED): string {
  const short = (name: string) => (name.length > MOST_CHARACTERS ? `…${name.slice(-MOST_CHARACTERS)}` : name);
  return firstFew(names.map(short), most);
}

export const isFolderOnly = ({ before, after }: Change): boolean =>
  [before, after].every((side) => !side || side.kind === "folder");

export const nameOf = (change: Change): string => shown(change.path) + (isFolderOnly(change) ? "/" : "");

export function statusOf({ before, after }: Change): "added" | "changed" | "deleted" {
  if (!before) return "added";
  return after ? "changed" : "deleted";
}

/** Without the folders that only came or went with their contents, or the contents of one that was not recorded. */
export function worthListing(changes: Change[]): Change[] {
  let unrecorded: TreePath | undefined;
  return changes.filter((change, at) => {
    if (unrecorded !== undefined && isUnder(unrecorded, change.path)) return false;
    if (change.after?.leftOut) unrecorded = change.path;
    const next = changes[at + 1];
    return !(isFolderOnly(change) && statusOf(change) !== "changed" && next && isUnder(change.path, next.path));
  });
}

/** Sets apart the changes in each dependency folder that has many, as after an install. */
export function apartFromInstalls(all: Change[]): { changes: Change[]; installs: string[] } {
  const counts = new Map<TreePath | undefined, number>();
  const folders = all.map(({ path }) => dependencyFolderOf(path));
  for (const folder of folders) if (folder) counts.set(folder, (counts.get(folder) ?? 0) + 1);
  for (const [folder, count] of counts) if (count <= MOST_DEPENDENCIES_LISTED) counts.delete(folder);
  const installs = [...counts].map(([folder = "", count]) => `${shown(folder)}/ (${counted(count, "path")})`);
  return { changes: all.filter((_, at) => !counts.has(folders[at])), installs };
}

/** The names of changes, for a line of prose. */
export function namesOf(all: Change[]): string[] {
  const { changes, installs } = apartFromInstalls(all);
  return [...new Set(worthListing(changes).map(nameOf)), ...installs];
}

/** A branch by its name, or a commit by its first digits. */
export const placeOf = (head: string): string =>
  head.startsWith("refs/") ? printable(head.replace(/^refs\/(heads|tags)\//, "")) : head.slice(0, 8);

export function historyLines({ head, moves }: History): string[] {
  const lines = moves.flatMap(({ ref, after, made, dropped, subjects }) => {
    if (ref.startsWith("refs/tags/")) return `${after ? "set" : "deleted"} the tag ${placeOf(ref)}`;
    const branch = ref === "HEAD" ? "a detached HEAD" : placeOf(ref);
    const titles = subjects.map((subject) => `"${printable(subject)}"`).join(", ");
    return [
      ...(made > 0 ? [`${counted(made, "commit")} on ${branch}: ${titles}${made > subjects.length ? ", …" : ""}`] : []),
      ...(after && dropped > 0 ? [`${counted(dropped, "commit")} taken off ${branch}`] : []),
      ...(after ? [] : [`deleted the branch ${branch}`]),
    ];
  });
  if (head && head.before !== head.after) lines.push(`switched from ${placeOf(head.before)} to ${placeOf(head.after)}`);
  return lines;
}
