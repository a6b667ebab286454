import { statSync } from "node:fs";
import { clip, messageOf } from "@postern/protocol";
import { Git, range } from "../git/git.ts";
import { GitFiles } from "../git/git-files.ts";
import { type IndexChange, setUnchangedEntries } from "../git/index-entries.ts";
import { type Keep, keepCommits, moveRefs, readHostRefs } from "../git/sync/host-refs.ts";
import { isBranchOrTag, isId, namedBy, type RefChange } from "../git/sync/ref-plan.ts";

const MOST_SUBJECTS = 3;

/** How a branch, a tag or a detached `HEAD` moved. */
export interface RecordedMove extends RefChange {
  /** How many commits were new to the repository's branches, and how many the branch lost. */
  made: number;
  dropped: number;
  subjects: string[];
}

/** What a run did to one repository. */
export interface History {
  gitDir: string;
  moves: RecordedMove[];
  /** A branch's ref, or the commit of a detached HEAD. Absent for a run with a checkout of its own. */
  head?: { before: string; after: string } | undefined;
  index: IndexChange[];
  /** The commit whose merge stopped at a conflict. */
  merging?: string | undefined;
}

/** `head` is the user's HEAD before the changes, and absent for a checkout. HEAD's values are as in its file. */
export function historyOf(
  gitDir: string,
  head: string | undefined,
  changes: RefChange[],
  index: IndexChange[],
): History {
  const moves = changes.flatMap(({ ref, before, after }) => {
    if (ref === "HEAD" && !isId(after)) return [];
    return { ref, before: ref === "HEAD" ? undefined : before, after, made: 0, dropped: 0, subjects: [] };
  });
  const moved = changes.find(({ ref }) => ref === "HEAD");
  const places =
    head === undefined ? undefined : { before: namedBy(moved?.before ?? head), after: namedBy(moved?.after ?? head) };
  return { gitDir, moves, head: places, index };
}

/** No command used here reads the work tree, but git would if it knew of one: writing an index can run filters. */
export function gitOn(gitDir: string): Git {
  const { uid, gid } = statSync(gitDir);
  return new Git({ gitDir, workTree: gitDir, owner: { uid, gid } });
}

export const isRef = (head: string): boolean => head.startsWith("refs/");

/** Adds what has come home since. Where the user moved a thing in between, it is theirs up to there. */
export function extended(history: History, more: History): History {
  const join = <T>(earlier: { before?: T; after?: T } | undefined, later: { before?: T; after?: T }) => ({
    before: (earlier && earlier.after === later.before ? earlier.before : later.before) as T,
    after: later.after as T,
  });
  const moves = new Map(history.moves.map((move) => [move.ref, move]));
  for (const move of more.moves)
    moves.set(move.ref, { ...move, ...join<string | undefined>(moves.get(move.ref), move) });
  const index = new Map(history.index.map(([path, before, after]) => [path, { before, after }]));
  for (const [path, before, after] of more.index) index.set(path, join(index.get(path), { before, after }));
  return {
    gitDir: history.gitDir,
    merging: more.merging ?? history.merging,
    moves: [...moves.values()].filter(({ before, after }) => before !== after),
    head: more.head ? join(history.head, more.head) : history.head,
    index: [...index].flatMap(([path, { before, after }]) => (before === after ? [] : [[path, before, after]])),
  };
}

export async function describeMove(git: Git, { ref, before, after }: RefChange, known: string[]) {
  const list = (tip: string, others: string[], ...flags: string[]) =>
    git.text(["rev-list", "--ignore-missing", "--stdin", ...flags], { lines: range([tip], others) });
  const [made, dropped, log] = await Promise.all([
    after ? list(after, known, "--count") : 0,
    before && after ? list(before, [after], "--count") : 0,
    after ? list(after, known, `--max-count=${MOST_SUBJECTS}`, "--format=%<(200,trunc)%s") : "",
  ]);
  const subjects = log.split("\n").flatMap((line, at) => (at % 2 ? clip(line.trimEnd(), 50) : []));
  return { ref, before, after, made: Number(made), dropped: Number(dropped), subjects };
}

/** Counts the commits of each move that are new to the repository. */
export async function described(history: History): Promise<History> {
  const { gitDir, moves, head } = history;
  if (moves.length === 0) return history;
  const git = gitOn(gitDir);
  const { refs } = await readHostRefs({ git });
  const hasMoved = (name: string) => moves.some(({ ref }) => ref === name);
  const others = [...refs].flatMap(([name, id]) => (isBranchOrTag(name) && isId(id) && !hasMoved(name) ? id : []));
  // A checkout's new branch starts at the user's HEAD, which may be on no branch.
  const detached = [head?.before ?? namedBy(refs.get("HEAD"))].filter((place) => !isRef(place));
  const known = [...others, ...detached, ...moves.flatMap(({ before }) => before ?? [])];
  const results: RecordedMove[] = [];
  for (const move of moves)
    results.push(move.ref.startsWith("refs/tags/") ? move : await describeMove(git, move, known));
  return { ...history, moves: results };
}

export interface RestoredHistory {
  /** Each ref, with the commit or branch that it now names. A branch that was removed has none. */
  moved: [ref: string, to: string | undefined][];
  /** Whether the index was changed. */
  staged: boolean;
  refused: [ref: string, reason: string][];
}

const reversed = ({ gitDir, moves, head, index }: History): History => ({
  gitDir,
  moves: moves.map((move) => ({ ...move, before: move.after, after: move.before })),
  ...(head && { head: { before: head.after, after: head.before } }),
  index: index.map(([path, before, after]) => [path, after, before]),
});

interface Restoring {
  run: string;
  redo: boolean;
  verb?: "undo" | "apply";
}

/** Takes each ref and entry from its `before` to its `after`. */
async function carryOut(
  { gitDir, moves, head, index }: History,
  { run, redo, verb = "undo" }: Restoring,
  result: RestoredHistory,
) {
  const [git, reason] = [gitOn(gitDir), `postern ${verb}`];
  const { refs, checkedOut } = await readHostRefs({ git });
  const now = namedBy(refs.get("HEAD"));
  // If the user has gone to another branch since, HEAD and the index are theirs.
  const here = head && [head.before, head.after].includes(now) ? head : undefined;
  const due = moves.filter(({ ref, after }) => isRef(ref) && refs.get(ref) !== after);
  for (const { ref, before } of due) {
    const checkout = before && !(here && ref === now) && checkedOut.get(ref);
    if (refs.get(ref) !== before) result.refused.push([ref, "it has moved again since"]);
    else if (checkout) result.refused.push([ref, `it is checked out in ${checkout}`]);
  }
  if (head && !here && head.before !== head.after) result.refused.push(["HEAD", "it has moved again since"]);
  // The branches move together or not at all, since a rename is two moves.
  if (result.refused.length > 0) return;

  // A branch's reflog goes with the branch, so the commits get a ref of their own.
  const undone = moves.flatMap(({ ref, before }): Keep | [] =>
    before ? { kind: `undone/${run}`, name: ref, id: before } : [],
  );
  if (!redo) await keepCommits(git, undone);
  // First, since it is the step that another git's lock can stop.
  if (here) result.staged = await setUnchangedEntries(git, index);
  // As after `git reset`, this entry in HEAD's reflog ends a merge that a sandbox has left half done.
  if (result.staged && refs.has(now) && due.length === 0) await git.bytes(["update-ref", "-m", reason, "HEAD", "HEAD"]);
  await moveRefs(git, due, reason);
  result.moved = due.map(({ ref, after }) => [ref, after]);
  if (!here || now === here.after) return;
  await moveRefs(git, [{ ref: "HEAD", after: isRef(here.after) ? `ref: ${here.after}` : here.after }], reason);
  result.moved.push(["HEAD", here.after]);
}

/** Ends a merge that stopped at a conflict, as `git merge --quit` does, or takes it up again. */
function markMerge(gitDir: string, commit: string, isUnderWay: boolean): void {
  const files = new GitFiles(gitDir, statSync(gitDir));
  if (isUnderWay) files.write("MERGE_HEAD", { bytes: `${commit}\n` });
  else if (files.text("MERGE_HEAD")?.trim() === commit)
    for (const name of ["MERGE_HEAD", "MERGE_MSG", "MERGE_MODE"]) files.remove(name);
}

/** Puts the run's branches, HEAD and the index back, unless they have moved again since. With `redo`, forward again. */
export async function restoreHistory(history: History, how: Restoring): Promise<RestoredHistory> {
  const result: RestoredHistory = { moved: [], staged: false, refused: [] };
  try {
    await carryOut(how.redo ? history : reversed(history), how, result);
    if (history.merging && result.staged) markMerge(history.gitDir, history.merging, how.redo);
  } catch (error) {
    result.refused.push(["HEAD", messageOf(error)]);
  }
  return result;
}
