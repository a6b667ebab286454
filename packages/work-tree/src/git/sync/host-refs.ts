import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Repository } from "../repository/survey.ts";
import { readSmall } from "../trusted-files.ts";
import { isRefName, type Move, type Refs, shortName, targetOf } from "./ref-plan.ts";

const REFLOG = ["-m", "postern: from a sandbox"];
/** Each side has its own. */
const PRIVATE = /^refs\/(stash$|bisect\/|worktree\/|rewritten\/)/;

/** Why a commit is kept under refs/postern/. */
export type Keep = { kind: "diverged" | "held" | "replaced" | "stash"; name: string; id: string };

export const keptName = ({ kind, name, id }: Keep): string =>
  `refs/postern/${kind}/${name && `${shortName(name)}-`}${id.slice(0, 10)}`;

export async function readHead({ git, gitDir }: Pick<Repository, "git" | "gitDir">): Promise<string> {
  const text = readSmall(join(gitDir, "HEAD")).trim();
  if (text && text !== "ref: refs/heads/.invalid") return text;
  // In a reftable repository the file is only a placeholder.
  const branch = await git.text(["symbolic-ref", "--quiet", "HEAD"], { accept: [1] });
  return branch ? `ref: ${branch}` : git.text(["rev-parse", "--verify", "HEAD"]);
}

/** The user's refs, and for each branch that is checked out, where. */
export async function readHostRefs(repository: Repository): Promise<{ refs: Refs; checkedOut: Map<string, string> }> {
  const { git, commonDir } = repository;
  const where = existsSync(join(commonDir, "worktrees")) ? "%(worktreepath)" : "";
  const listed = await git.text(["for-each-ref", `--format=%(refname)%00%(objectname)%00%(symref)%00${where}%00`]);
  const head = await readHead(repository);
  const refs: Refs = new Map([["HEAD", head]]);
  const checkedOut = new Map<string, string>();
  for (const line of `${listed}\n`.split("\0\n")) {
    const [name = "", id = "", target, path] = line.split("\0");
    if (!isRefName(name) || PRIVATE.test(name)) continue;
    refs.set(name, target ? `ref: ${target}` : id);
    if (path) checkedOut.set(name, path);
  }
  const current = targetOf(head);
  if (current) checkedOut.set(current, repository.top);
  return { refs, checkedOut };
}

/** Changes each ref only from the value that was read, and only once all that is to be kept has its name. */
export async function writeHostRefs({ git }: Repository, keeps: Keep[], moves: Move[]): Promise<void> {
  const transact = async (lines: string[]) => {
    if (lines.length > 0) await git.text(["update-ref", ...REFLOG, "--stdin"], { input: `${lines.join("\n")}\n` });
  };
  const plain = moves.filter(({ name }) => name !== "HEAD");
  const kept = [...new Set(keeps.map((keep) => `update ${keptName(keep)} ${keep.id}`))];
  // Apart, since one transaction cannot replace the branch "a" by "a/b".
  await transact([...kept, ...plain.flatMap(({ name, host, inside }) => (inside ? [] : `delete ${name} ${host}`))]);
  await transact(
    plain.flatMap(({ name, host, inside }) =>
      inside ? (host ? `update ${name} ${inside} ${host}` : `create ${name} ${inside}`) : [],
    ),
  );
  const head = moves.find(({ name }) => name === "HEAD")?.inside;
  const branch = targetOf(head);
  if (branch) await git.text(["symbolic-ref", ...REFLOG, "HEAD", branch]);
  else if (head) await git.text(["update-ref", ...REFLOG, "--no-deref", "HEAD", head]);
}
