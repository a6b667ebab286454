import { statSync } from "node:fs";
import { clip, messageOf } from "@postern/protocol";
import { fields } from "../git/blobs.ts";
import { Git } from "../git/git.ts";
import { GitFiles } from "../git/git-files.ts";
import { isId, shortName, targetOf } from "../git/sync/ref-plan.ts";

const MOST_SUBJECTS = 3;

/** How a branch, a tag or a detached `HEAD` moved. A side is absent where the ref was. */
export interface Move {
  ref: string;
  before?: string | undefined;
  after?: string | undefined;
  /** How many commits were new to the repository's branches, and how many the branch lost. */
  made: number;
  dropped: number;
  subjects: string[];
}

/** What a run did to one repository. */
export interface History {
  gitDir: string;
  moves: Move[];
  /** A branch's ref, or the commit of a detached HEAD. Absent for a run with a checkout of its own. */
  head?: { before: string; after: string } | undefined;
  /** A path's lines from `ls-files --stage`, where they differ. */
  index: [path: string, before: string, after: string][];
  /** The commit whose merge stopped at a conflict. */
  merging?: string | undefined;
}

export type RefChange = Pick<Move, "ref" | "before" | "after">;

/** `head` is the user's HEAD before the changes, and absent for a checkout. HEAD's values are as in its file. */
export function historyOf(
  gitDir: string,
  head: string | undefined,
  changes: RefChange[],
  index: History["index"],
): History {
  const placeOf = (value: string) => targetOf(value) ?? value;
  const moves = changes.flatMap(({ ref, before, after }) => {
    if (ref === "HEAD" && !isId(after)) return [];
    return { ref, before: ref === "HEAD" ? undefined : before, after, made: 0, dropped: 0, subjects: [] };
  });
  const moved = changes.find(({ ref }) => ref === "HEAD");
  const places =
    head === undefined ? undefined : { before: placeOf(moved?.before ?? head), after: placeOf(moved?.after ?? head) };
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

/** Where a repository stands: what HEAD names, and the tips of its branches and tags. */
export async function positionOf(git: Git): Promise<{ head: string; tips: Record<string, string> }> {
  const format = "--format=%(refname) %(objectname) %(HEAD)";
  const listing = await git.text(["for-each-ref", format, "refs/heads", "refs/tags"]);
  const rows = listing ? listing.split("\n").map((row) => row.split(" ") as [string, string, string]) : [];
  const tips = Object.fromEntries(rows.map(([ref, commit]) => [ref, commit]));
  const head =
    rows.find(([, , mark]) => mark === "*")?.[0] ??
    ((await git.text(["symbolic-ref", "--quiet", "HEAD"], { accept: [1] })) || (await git.text(["rev-parse", "HEAD"])));
  return { head, tips };
}

/** Each path's entries, as `update-index --index-info -z` takes them. Bytes are kept, as one character each. */
export async function indexEntries(git: Git, file?: string): Promise<Map<string, string>> {
  const listing = await git.bytes(["ls-files", "--stage", "-z"], file ? { env: { GIT_INDEX_FILE: file } } : {});
  const entries = new Map<string, string>();
  for (const line of fields(listing)) {
    const path = line.slice(line.indexOf("\t") + 1);
    entries.set(path, `${entries.get(path) ?? ""}${line}\0`);
  }
  return entries;
}

export async function describeMove(git: Git, { ref, before, after }: RefChange, known: string[]) {
  const list = (tip: string, others: string[], ...flags: string[]) =>
    git.text(["rev-list", "--ignore-missing", "--stdin", ...flags], {
      input: `${[tip, ...others.map((commit) => `^${commit}`)].join("\n")}\n`,
    });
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
  const now = await positionOf(git);
  const others = Object.entries(now.tips).flatMap(([name, id]) => (moves.some(({ ref }) => ref === name) ? [] : id));
  // A checkout's new branch starts at the user's HEAD, which may be on no branch.
  const detached = [head?.before ?? now.head].filter((place) => !isRef(place));
  const known = [...others, ...detached, ...moves.flatMap(({ before }) => before ?? [])];
  const results: Move[] = [];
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

/** Why the branches cannot be moved. They move together or not at all, since a rename is two moves. */
async function obstacles(git: Git, moves: Move[], tips: Record<string, string>, ownHead: string | undefined) {
  const refused: RestoredHistory["refused"] = [];
  for (const { ref, after } of moves) {
    if (tips[ref] !== after) refused.push([ref, "it has moved again since"]);
    else if (ref !== ownHead) {
      const checkout = await git.text(["for-each-ref", "--format=%(worktreepath)", "--count=1", ref]);
      if (after && checkout) refused.push([ref, `it is checked out in ${checkout}`]);
    }
  }
  return refused;
}

/** Entries that were staged again since stay as they are. */
export async function restoreIndex(git: Git, changes: History["index"]): Promise<boolean> {
  const now = changes.length > 0 ? await indexEntries(git) : new Map();
  const due = changes.filter(([path, , after]) => (now.get(path) ?? "") === after);
  // Mode 0 takes every stage of a path out.
  const removals = due.map(([path, , after]) => after && `0 ${after.split(" ")[1]}\t${path}\0`);
  const input = Buffer.from([...removals, ...due.map(([, before]) => before)].join(""), "latin1");
  if (due.length > 0) await git.bytes(["update-index", "-z", "--index-info"], { input });
  return due.length > 0;
}

interface Restoring {
  /** Where the commits that it takes off are kept. */
  keptAs: string;
  verb: "undo" | "apply";
}

async function putBack(
  git: Git,
  { moves, head, index }: History,
  { keptAs, verb }: Restoring,
  result: RestoredHistory,
) {
  const reflog = ["-m", `postern ${verb}`];
  const now = await positionOf(git);
  // If the user has gone to another branch since, HEAD and the index are theirs.
  const here = head && [head.before, head.after].includes(now.head) ? head : undefined;
  const due = moves.filter(({ ref, before }) => isRef(ref) && now.tips[ref] !== before);
  result.refused = await obstacles(git, due, now.tips, here && now.head);
  if (head && !here && head.before !== head.after) result.refused.push(["HEAD", "it has moved again since"]);
  if (result.refused.length > 0) return;

  // A branch's reflog goes with the branch, so the commits get a ref of their own.
  const kept = moves.flatMap(({ ref, after }) =>
    after ? `update ${keptAs}/${shortName(ref)}-${after.slice(0, 10)} ${after}` : [],
  );
  if (kept.length > 0 && keptAs) await git.bytes(["update-ref", "--stdin"], { input: `${kept.join("\n")}\n` });
  // First, since it is the step that another git's lock can stop.
  if (here) result.staged = await restoreIndex(git, index);
  // As after `git reset`, this entry in HEAD's reflog ends a merge that a sandbox has left half done.
  if (result.staged && now.tips[now.head] && due.length === 0)
    await git.bytes(["update-ref", ...reflog, "HEAD", "HEAD"]);
  const deletions = due.flatMap(({ ref, before, after }) => (before ? [] : `delete ${ref} ${after}\n`));
  const updates = due.flatMap(({ ref, before, after }) => {
    if (!before) return [];
    return after ? `update ${ref} ${before} ${after}\n` : `create ${ref} ${before}\n`;
  });
  // Apart, since one transaction cannot replace the branch "a" by "a/b".
  for (const lines of [deletions, updates])
    if (lines.length > 0) await git.bytes(["update-ref", ...reflog, "--stdin"], { input: lines.join("") });
  result.moved = due.map(({ ref, before }) => [ref, before]);
  if (!here || now.head === here.before) return;
  const command = isRef(here.before) ? ["symbolic-ref"] : ["update-ref", "--no-deref"];
  await git.bytes([...command, ...reflog, "HEAD", here.before]);
  result.moved.push(["HEAD", here.before]);
}

/** Ends a merge that stopped at a conflict, as `git merge --quit` does, or takes it up again. */
function markMerge(gitDir: string, commit: string, isUnderWay: boolean): void {
  const files = new GitFiles(gitDir, statSync(gitDir));
  if (isUnderWay) files.write("MERGE_HEAD", { bytes: `${commit}\n` });
  else if (files.text("MERGE_HEAD")?.trim() === commit)
    for (const name of ["MERGE_HEAD", "MERGE_MSG", "MERGE_MODE"]) files.remove(name);
}

/** Puts the run's branches, HEAD and the index back, unless they have moved again since. With `redo`, forward again. */
export async function restoreHistory(
  history: History,
  { run, redo, verb = "undo" }: { run: string; redo: boolean; verb?: Restoring["verb"] },
): Promise<RestoredHistory> {
  const result: RestoredHistory = { moved: [], staged: false, refused: [] };
  try {
    await putBack(
      gitOn(history.gitDir),
      redo ? reversed(history) : history,
      { keptAs: redo ? "" : `refs/postern/undone/${run}`, verb },
      result,
    );
    if (history.merging && result.staged) markMerge(history.gitDir, history.merging, redo);
  } catch (error) {
    result.refused.push(["HEAD", messageOf(error)]);
  }
  return result;
}
