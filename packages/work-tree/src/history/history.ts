import { copyFileSync, existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { clip } from "@postern/protocol";
import * as z from "zod";
import { Git } from "../git/git.ts";

const MOST_SUBJECTS = 3;

/** Where a repository stands. */
export const GitPosition = z.object({
  /** The ref of the current branch, or the commit of a detached HEAD. */
  head: z.string(),
  tips: z.record(z.string(), z.string()),
  /** The run has a checkout of its own, so `head` is its branch, and the user's HEAD and index are not its business. */
  apart: z.boolean(),
});
export type GitPosition = z.infer<typeof GitPosition>;

/** How a branch, or a detached `HEAD`, moved. A side is absent where the branch was. */
const Move = z.object({
  ref: z.string(),
  before: z.string().optional(),
  after: z.string().optional(),
  /** How many commits were new to the repository's branches, and how many the branch lost. */
  made: z.number(),
  dropped: z.number(),
  subjects: z.array(z.string()),
});
export type Move = z.infer<typeof Move>;

/** What a run did to the repository. */
export const History = z.object({
  moves: z.array(Move),
  /** Absent for a run with a checkout of its own. */
  head: z.object({ before: z.string(), after: z.string() }).optional(),
  /** A path, and its lines from `ls-files --stage` before and after, where they differ. */
  index: z.array(z.tuple([z.string(), z.string(), z.string()])),
});
export type History = z.infer<typeof History>;

/** No command used here reads the work tree, but git would if it knew of one: writing an index can run filters. */
export function gitOn(gitDir: string): Git {
  const { uid, gid } = statSync(gitDir);
  return new Git({ gitDir, workTree: gitDir, owner: { uid, gid } });
}

export const isBranch = (head: string): boolean => head.startsWith("refs/");

export async function positionOf(git: Git, branch?: string): Promise<GitPosition> {
  const listing = await git.text(["for-each-ref", "--format=%(refname) %(objectname) %(HEAD)", "refs/heads"]);
  const rows = listing ? listing.split("\n").map((row) => row.split(" ") as [string, string, string]) : [];
  const tips = Object.fromEntries(rows.map(([ref, commit]) => [ref, commit]));
  if (branch !== undefined) return { head: `refs/heads/${branch}`, tips, apart: true };
  const head =
    rows.find(([, , mark]) => mark === "*")?.[0] ??
    ((await git.text(["symbolic-ref", "--quiet", "HEAD"], { accept: [1] })) || (await git.text(["rev-parse", "HEAD"])));
  return { head, tips, apart: false };
}

/** Each path's entries, as `update-index --index-info -z` takes them. Bytes are kept, as one character each. */
export async function indexEntries(git: Git, file?: string): Promise<Map<string, string>> {
  const listing = await git.bytes(["ls-files", "--stage", "-z"], file ? { env: { GIT_INDEX_FILE: file } } : {});
  const entries = new Map<string, string>();
  for (const line of listing.toString("latin1").split("\0").slice(0, -1)) {
    const path = line.slice(line.indexOf("\t") + 1);
    entries.set(path, `${entries.get(path) ?? ""}${line}\0`);
  }
  return entries;
}

/** Notes where the repository stands, and copies its index to `indexCopy`. */
export async function readPosition(
  gitDir: string,
  branch: string | undefined,
  indexCopy: string,
): Promise<GitPosition> {
  const index = join(gitDir, "index");
  if (branch === undefined && existsSync(index)) copyFileSync(index, indexCopy);
  return positionOf(gitOn(gitDir), branch);
}

async function describeMove(git: Git, { ref, before, after }: Pick<Move, "ref" | "before" | "after">, known: string[]) {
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

async function indexChanges(gitDir: string, indexCopy: string): Promise<History["index"]> {
  // The copy is in a store that the repository's owner may not be able to enter.
  const git = new Git({ gitDir, workTree: gitDir });
  const [was, is] = await Promise.all([indexEntries(git, indexCopy), indexEntries(git)]);
  return [...new Set([...was.keys(), ...is.keys()])]
    .filter((path) => was.get(path) !== is.get(path))
    .map((path) => [path, was.get(path) ?? "", is.get(path) ?? ""]);
}

/**
 * What has happened to the branch that a run began on and the one that it ended on. Any other may have been moved by a
 * run at the same time.
 */
export async function historySince(gitDir: string, start: GitPosition, indexCopy: string): Promise<History> {
  const git = gitOn(gitDir);
  const now = await positionOf(git);
  const head = start.apart ? start.head : now.head;
  const known = [...Object.values(start.tips), ...(isBranch(start.head) ? [] : [start.head])];
  // A checkout's new branch starts at the user's HEAD, which may be on no branch.
  if (start.apart && !isBranch(now.head)) known.push(now.head);
  const moved = [...new Set([start.head, head])]
    .filter(isBranch)
    .map((ref) => ({ ref, before: start.tips[ref], after: now.tips[ref] }))
    .filter(({ before, after }) => before !== after);
  if (!isBranch(head) && head !== start.head) moved.push({ ref: "HEAD", before: undefined, after: head });
  const moves = await Promise.all(moved.map((move) => describeMove(git, move, known)));
  if (start.apart) return { moves, index: [] };
  return { moves, head: { before: start.head, after: head }, index: await indexChanges(gitDir, indexCopy) };
}
