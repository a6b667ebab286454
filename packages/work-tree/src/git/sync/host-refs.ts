import { join } from "node:path";
import { type Git, range } from "../git.ts";
import { readSmall } from "../trusted-files.ts";
import { isId, isRefName, type RefChange, type Refs, shortName, targetOf } from "./ref-plan.ts";

/** Each side has its own. */
const PRIVATE = /^refs\/(stash$|bisect\/|worktree\/|rewritten\/)/;
const LEADING = /^(HEAD|refs\/(heads|tags|postern)\/)/;

/** Why a commit is kept under refs/postern/. */
export type Keep = { kind: "diverged" | "held" | "replaced" | "stash" | `undone/${string}`; name: string; id: string };

export const keptName = ({ kind, name, id }: Keep): string =>
  `refs/postern/${kind}/${name && `${shortName(name)}-`}${id.slice(0, 10)}`;

export async function readHead(git: Git): Promise<string> {
  const text = readSmall(join(git.place.gitDir, "HEAD")).trim();
  if (text && text !== "ref: refs/heads/.invalid") return text;
  // In a reftable repository the file is only a placeholder.
  const branch = await git.text(["symbolic-ref", "--quiet", "HEAD"], { accept: [1] });
  return branch ? `ref: ${branch}` : git.text(["rev-parse", "--verify", "HEAD"]);
}

/** The user's refs, and for each branch that is checked out, where. */
export async function readHostRefs({ git, top }: { git: Git; top?: string }) {
  const listed = await git.text([
    "for-each-ref",
    "--format=%(refname)%00%(objectname)%00%(symref)%00%(worktreepath)%00",
  ]);
  const head = await readHead(git);
  const refs: Refs = new Map([["HEAD", head]]);
  const checkedOut = new Map<string, string>();
  for (const line of `${listed}\n`.split("\0\n")) {
    const [name = "", id = "", target, path] = line.split("\0");
    if (!isRefName(name) || PRIVATE.test(name)) continue;
    refs.set(name, target ? `ref: ${target}` : id);
    if (path) checkedOut.set(name, path);
  }
  const current = targetOf(head);
  if (current && top) checkedOut.set(current, top);
  return { refs, checkedOut };
}

/** One transaction. */
export async function updateRefs(git: Git, lines: string[], ...flags: string[]): Promise<void> {
  if (lines.length > 0) await git.text(["update-ref", ...flags, "--stdin"], { lines });
}

export const keepCommits = (git: Git, keeps: Keep[]): Promise<void> =>
  updateRefs(git, [...new Set(keeps.map((keep) => `update ${keptName(keep)} ${keep.id}`))]);

/** Changes each branch and tag only from the value that was read, and then HEAD. `reason` is for the reflog. */
export async function moveRefs(git: Git, changes: RefChange[], reason: string): Promise<void> {
  const [deletions, updates, reflog] = [[] as string[], [] as string[], ["-m", reason]];
  for (const { ref, before, after } of changes.filter(({ ref }) => ref !== "HEAD")) {
    if (!after) deletions.push(`delete ${ref} ${before}`);
    else updates.push(before ? `update ${ref} ${after} ${before}` : `create ${ref} ${after}`);
  }
  // Apart, since one transaction cannot replace the branch "a" by "a/b".
  for (const lines of [deletions, updates]) await updateRefs(git, lines, ...reflog);
  const head = changes.find(({ ref }) => ref === "HEAD")?.after;
  const branch = targetOf(head);
  if (branch) await git.text(["symbolic-ref", ...reflog, "HEAD", branch]);
  else if (head) await git.text(["update-ref", ...reflog, "--no-deref", "HEAD", head]);
}

/** The commits that `tips` lead to and `others` do not. */
export const unreached = (git: Git, tips: string[], others: string[]): Promise<string[]> =>
  git.lines(["rev-list", "--stdin"], { lines: range(tips, others) });

/** The tips to which the changes leave no branch or tag that leads: of their own, or among `others`. */
export async function orphanedBy(git: Git, changes: RefChange[], others: Refs = new Map()): Promise<Keep[]> {
  const now = new Map([...others, ...changes.map(({ ref, after }) => [ref, after] as const)]);
  const leading = [...now].flatMap(([name, id]) => (LEADING.test(name) && isId(id) ? id : []));
  const old = changes.flatMap(({ ref, before }): Keep[] =>
    isId(before) ? [{ kind: "replaced", name: ref, id: before }] : [],
  );
  const tips = old.map(({ id }) => id);
  const orphans = new Set(tips.length > 0 ? await unreached(git, tips, leading) : []);
  // A tag may be an object of its own, with a message and a signature.
  return old.filter(({ name, id }) => orphans.has(id) || name.startsWith("refs/tags/"));
}
