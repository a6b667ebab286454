import { lchownSync } from "node:fs";
import { join } from "node:path";
import { messageOf, PosternError, quote } from "@postern/protocol";
import { GitRefusal, type Owner } from "../git.ts";
import { GitFiles } from "../git-files.ts";
import { markOutside } from "../index-entries.ts";
import type { Repository } from "../repository/survey.ts";
import { entriesOf } from "../trusted-files.ts";
import { Held } from "./held.ts";
import { readHostRefs } from "./host-refs.ts";
import { IndexFile, readIndex } from "./index-file.ts";
import { InsideRefs } from "./inside-refs.ts";
import { sparsePatterns } from "./lent-files.ts";
import { underWayIn } from "./operation.ts";
import { type Agreed, type Pair, readAgreed, saveAgreed } from "./pair.ts";
import { headOf, isId, isRefName } from "./ref-plan.ts";
import { Staging } from "./staging.ts";

export function checkBranchName(branch: string): void {
  if (isRefName(`refs/heads/${branch}`) && !/^(-|refs\/|HEAD$|@$)/.test(branch)) return;
  throw new PosternError(
    "invalid_request",
    `branch ${quote(branch)} is no name for a branch: use one such as "fix/login"`,
  );
}

/** The tip of a branch, which is made from `start`, or else HEAD, if it is new. Throws `denied`. */
export async function provideBranch(repository: Repository, branch: string, start?: string): Promise<string> {
  const name = `refs/heads/${branch}`;
  const refuse = (fault: string) => new PosternError("denied", `branch ${quote(branch)} ${fault}`);
  const { refs, checkedOut } = await readHostRefs(repository);
  const tip = refs.get(name) ?? start ?? headOf(refs);
  if (!tip) throw refuse("would start from HEAD, which has no commit yet: make one first");
  if (!isId(tip)) throw refuse("is only another name for a branch: use that one's own");
  const place = checkedOut.get(name);
  if (place) throw refuse(`is checked out in ${quote(place)}: switch to another branch there, or name another here`);
  if (refs.has(name)) return tip;
  await repository.git
    .text(["update-ref", "-m", `postern: created from ${start ?? "HEAD"}`, name, tip, ""])
    .catch((error) => {
      throw refuse(`cannot be made: ${messageOf(error)}`);
    });
  return tip;
}

/** What git has written as root goes to the owner of the work tree. */
export function giveTree(owner: Owner, folder: string): void {
  if (process.getuid?.() !== 0 || owner.uid === 0) return;
  for (const entry of entriesOf(folder)) {
    lchownSync(join(folder, entry.name), owner.uid, owner.gid);
    if (entry.isDirectory()) giveTree(owner, join(folder, entry.name));
  }
}

/**
 * Puts a private checkout on the tip of its branch, or on the commit that is held for it, and leaves uncommitted work
 * as it is. No sandbox may be at work there. `filled` is false until it has been checked out once.
 */
export async function alignCheckout(
  pair: Pair,
  top: string,
  branch: string,
  userTip: string,
  filled: boolean,
): Promise<void> {
  const { inside, prefix } = pair;
  const name = `refs/heads/${branch}`;
  const tip = new Held(pair, new Map([[name, userTip]])).lent.get(name) ?? userTip;
  const agreed = readAgreed(pair) as Agreed;
  const refs = new InsideRefs(inside);
  const current = refs.all(new Map());
  const index = filled ? readIndex(inside) : undefined;
  const from = index && headOf(current);
  if ((from === tip && current.get("HEAD") === `ref: ${name}`) || (from && underWayIn(inside))) return;

  const hidden = from ? agreed.hidden : [];
  const staging = Staging.of(pair);
  await staging.mirror(inside);
  new GitFiles(staging.path).write("info/sparse-checkout", { bytes: sparsePatterns(prefix, hidden) });
  const copy = new IndexFile(staging).fill(from ? index : undefined, inside);
  const git = copy.git.with({ workTree: top });
  const settings = ["-c", "checkout.workers=0", "-c", `core.sparseCheckout=${Boolean(prefix || hidden.length)}`];
  try {
    if (from) {
      // A file that is already as the tip has it, as after `postern undo`, then stands in nobody's way.
      const records = await git.records(["diff-tree", "-r", "-z", "--name-only", from, tip]);
      const flags = ["--add", "--remove", "--replace", "--ignore-skip-worktree-entries", "-z", "--stdin"];
      await git.bytes([...settings, "update-index", ...flags], { records });
    }
    await git.bytes([
      ...settings,
      "read-tree",
      ...(from ? ["-m", "-u", from] : ["--reset", ...(filled ? [] : ["-u"])]),
      tip,
    ]);
    // Git marks what lies outside the subfolder only when it writes the files.
    if (filled && !from) await markOutside(copy.git, prefix);
  } catch (error) {
    if (!from || !(error instanceof GitRefusal)) throw error;
    const fault = `the checkout of ${quote(branch)} stays behind its branch, since uncommitted work is in the way`;
    return pair.notice(`${fault} (${error.message}): commit, stash or discard it there`);
  }
  giveTree(pair.owner, top);
  const moved = copy.read();
  if (moved) inside.write("index", { bytes: moved.bytes });
  inside.write(name, { bytes: `${tip}\n` });
  inside.write("HEAD", { bytes: `ref: ${name}\n` });
  saveAgreed(pair, { ...agreed, refs: { ...agreed.refs, [name]: tip }, hidden });
}
