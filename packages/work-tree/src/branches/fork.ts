import { cpSync, existsSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { PosternError, quote, shellLine } from "@postern/protocol";
import { UntrustedFolder } from "@postern/system";
import type { Rules } from "../files/rules.ts";
import { Side } from "../files/side.ts";
import { childOf, toTreePath } from "../files/tree-path.ts";
import type { Places } from "../git/folders/places.ts";
import type { Repository } from "../git/repository/survey.ts";
import { provideBranch } from "../git/sync/checkout.ts";
import { keepCommits } from "../git/sync/host-refs.ts";
import { overtaken, releaseHeld } from "../history/held-refs.ts";
import { Records } from "../history/records.ts";
import { ABANDONED, type Checkout, conversationsIn, lastUseOf, saveUse } from "./checkouts.ts";
import { OneWay } from "./ignored-files.ts";
import { BranchWork } from "./work.ts";

// How a checkout begins other than from a commit, and how it ends when its branch has gone.

/** The run that a new branch starts from. One with no checkout has its work in the user's folder. */
export interface Source {
  checkout?: Checkout | undefined;
}

/** What a sandbox has had already needs no judging. */
const AS_IT_IS: Rules = {
  isApart: () => false,
  isHidden: () => false,
  reasonToHold: () => undefined,
  isIgnored: async () => false,
  inspects: () => false,
  admit: async (_, content) => ({ content }),
  withholds: async () => false,
  release: async (_, content) => content,
};
const NO_LIMIT = { bytes: Infinity, names: Infinity };

/**
 * Copies a folder in which a sandbox may be at work to `name` in a checkout's folder. No sandbox can replace `top`, but
 * one can put a link in the place of any step of `inner`.
 */
async function copyFolder(top: string, inner: string, { path, files, context }: Places, name: string): Promise<void> {
  using from = new Side(top);
  const folder = toTreePath(inner);
  if (inner ? from.findExactly(folder)?.kind !== "folder" : !existsSync(top)) return;
  files.makeFolder(name);
  const notes = mkdtempSync(join(path, "copying-"));
  const to = inner ? join(notes, "to") : join(path, name);
  try {
    using drafts = new UntrustedFolder(notes, { encoding: "latin1", owner: context.owner });
    if (inner) drafts.enter(`to/${folder}`, { create: true }).close();
    using way = new OneWay(from, to, notes, context.owner, AS_IT_IS, NO_LIMIT);
    await way.carry(
      from.list(folder).map((one) => childOf(folder, one)),
      { worked: false },
    );
    for (const text of way.notices) context.notice(text);
    if (!inner) return;
    using copied = drafts.enter(`to/${folder}`);
    using target = new UntrustedFolder(join(path, name), { encoding: "latin1" });
    for (const one of copied.list()) copied.rename(one, one, target);
  } finally {
    rmSync(notes, { recursive: true, force: true });
  }
}

/** Makes a branch where another run is now, with that one's conversations, and its checkout's files. Throws `denied`. */
export async function fork({ checkout }: Source, places: Places, repository: Repository, conversations: string[]) {
  const [branch, { root }] = [places.branch as string, places.context];
  const work = checkout && new BranchWork(checkout);
  // Commits that are held must not reach a branch of the user's this way. Their files come as uncommitted work.
  const start = await work?.base(await work.ownTip());
  if (checkout && (!start || !lastUseOf(checkout.path)))
    throw new PosternError(
      "denied",
      `${quote(checkout.branch)} has nothing to start from yet: wait until its run has started`,
    );
  await provideBranch(repository, branch, start);
  places.record();
  if (!checkout) {
    for (const folder of conversations) await copyFolder(root, folder, places, conversationsIn(folder));
    return;
  }
  for (const name of ["conversations", "hidden", "top"]) await copyFolder(join(checkout.path, name), "", places, name);
  for (const name of ["hidden.json", "ignored/agreed.jsonl"])
    if (existsSync(join(checkout.path, name))) cpSync(join(checkout.path, name), join(places.path, name));
  const use = lastUseOf(checkout.path);
  if (use) saveUse(places.path, { ...use, record: undefined, name: undefined, origin: undefined });
  places.record({ filled: true });
}

/** Moves the checkout of a branch that was deleted out of the way of a new branch with that name. */
export async function abandon({ path, branch = "", context }: Places, repository: Repository): Promise<void> {
  const { workspace, notice } = context;
  const aside = join(dirname(path), `${ABANDONED}${Date.now()}-${basename(path)}`);
  for (const held of new BranchWork({ path, workspace, branch }).held) {
    if (held.gitDir === repository.gitDir) await keepCommits(repository.git, overtaken(held.moves));
    await releaseHeld(held);
  }
  renameSync(path, aside);
  const records = Records.of(workspace);
  for (const run of records.runs())
    if (run.checkout === path) records.save({ ...run, checkout: aside, tree: aside + run.tree.slice(path.length) });
  const names = await new BranchWork({ path: aside, workspace, branch }).uncommittedNames();
  if (!names) return;
  const place = `stays in ${quote(join(aside, "top"))} until ${shellLine(["postern", "prune", branch])}`;
  notice(
    `the earlier branch ${quote(branch)} was deleted, so this one starts afresh. Its uncommitted work (${names}) ${place}`,
  );
}
