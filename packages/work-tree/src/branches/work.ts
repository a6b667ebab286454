import { existsSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { PosternError, quote, tolerate } from "@postern/protocol";
import { findTop } from "@postern/system";
import { PNPM_STORE } from "../copies/policy-rules.ts";
import { pour } from "../files/content.ts";
import type { Entry } from "../files/entry.ts";
import { disposableKind, isGitName, isInDependencies } from "../files/names.ts";
import { isRace, Side } from "../files/side.ts";
import { childOf, isUnder, type TreePath, toTreePath } from "../files/tree-path.ts";
import { blobEntry, blobsOf, type Given, gitModeOf, isBlob, listFiles, rawDiff } from "../git/blobs.ts";
import { readAbout } from "../git/folders/places.ts";
import { type Git, READ_TREE_MS } from "../git/git.ts";
import { GitFiles } from "../git/git-files.ts";
import { refreshEntries } from "../git/index-entries.ts";
import { InsideRefs } from "../git/sync/inside-refs.ts";
import { headOf } from "../git/sync/ref-plan.ts";
import { type Change, isSame } from "../history/change-log.ts";
import { describeMove, gitOn, type History } from "../history/git-history.ts";
import { heldOnBranch, type StoredHeld } from "../history/held-refs.ts";
import { MOST_TEXT_BYTES } from "../history/patch.ts";
import { type RecordedRun, Records } from "../history/records.ts";
import { shown, some } from "../history/wording.ts";
import { withCheckoutGit } from "./branch-files.ts";
import { type Checkout, isAbandoned, lastUseOf } from "./checkouts.ts";

const UNTRACKED = ["--others", "--exclude-standard", "--exclude=node_modules/"];

/** Each path at which a checkout's files differ from a commit, with what that commit has there, if anything. */
export type Differing = Map<TreePath, Given | undefined>;

/** What has been done on a branch, as git would list it: its commits, and what its checkout has beyond them. */
export class BranchWork {
  readonly checkout: Pick<Checkout, "path" | "workspace" | "branch">;
  readonly gitDir: string;
  /** The top of the user's repository, and that of the checkout. Paths are from there. */
  readonly top: string;
  readonly tree: string;
  /** Where the work tree lies beneath them. */
  readonly prefix: TreePath;
  readonly held: StoredHeld[];
  readonly #git: Git;
  readonly #hidden: string[];

  /** Throws `not_found`. */
  constructor(checkout: BranchWork["checkout"]) {
    const { path, workspace, branch } = checkout;
    const [about, top] = [readAbout(path), existsSync(workspace) && findTop(workspace)];
    if (!about || !top || !existsSync(about.gitDir))
      throw new PosternError("not_found", `the checkout of ${quote(branch)}, or its repository, has gone`);
    this.checkout = checkout;
    this.gitDir = about.gitDir;
    this.top = top;
    this.tree = join(path, "top");
    this.prefix = toTreePath(relative(top, workspace));
    this.held = isAbandoned(checkout) ? [] : heldOnBranch(Records.of(workspace), branch);
    this.#git = gitOn(about.gitDir);
    this.#hidden = about.hidden;
  }

  get ref(): string {
    return `refs/heads/${this.checkout.branch}`;
  }

  /** Of this checkout, and not of an earlier one that was pruned. */
  get lastRun(): RecordedRun | undefined {
    const { path, workspace } = this.checkout;
    const madeAt = statSync(path).birthtimeMs;
    return Records.of(workspace)
      .runs()
      .find(({ checkout, startedAt }) => checkout === path && startedAt >= madeAt);
  }

  /** Undefined when the branch has been deleted. */
  async ownTip(): Promise<string | undefined> {
    return isAbandoned(this.checkout) ? undefined : this.#commit(this.ref);
  }

  /** With any commits that are held for it. */
  async tip(): Promise<string | undefined> {
    const own = await this.ownTip();
    const held = this.held.flatMap(({ moves }) => moves).find(({ ref, before }) => ref === this.ref && before === own);
    return held?.after ?? own;
  }

  /** The latest commit of `tip` that the files are built on. A sandbox may have left the branch, or the branch moved on. */
  async base(tip: string | undefined): Promise<string | undefined> {
    const inside = headOf(new InsideRefs(new GitFiles(join(this.checkout.path, "git"))).all(new Map()));
    if (!inside || inside === tip) return tip;
    return tip ? ((await this.sharedWith(inside, tip)) ?? tip) : this.#commit(inside);
  }

  async sharedWith(one: string, other: string): Promise<string | undefined> {
    return (await this.#git.text(["merge-base", one, other], { accept: [1, 128] })) || undefined;
  }

  /** Ignored files, dependencies, caches and submodules do not count. */
  async differingFrom(commit = "--empty"): Promise<Differing> {
    const { path: checkout, workspace } = this.checkout;
    const prefix = relative(this.top, workspace);
    const [others, modified] = await withCheckoutGit({ checkout, gitDir: this.gitDir, prefix }, commit, (git) =>
      Promise.all([
        listFiles(git, prefix, UNTRACKED, { timeoutMs: READ_TREE_MS }),
        refreshEntries(git).then(() => rawDiff(git, ["diff-files", "--ignore-submodules", "--", prefix || "."])),
      ]),
    );
    const apart = [PNPM_STORE, ...this.#hidden, ...(lastUseOf(checkout)?.policy.apart ?? [])].map((one) =>
      childOf(this.prefix, toTreePath(one)),
    );
    const isOwn = (path: TreePath) =>
      !isInDependencies(path) && disposableKind(path) !== "cache" && !path.split("/").some(isGitName);
    const all: [TreePath, Given | undefined][] = [
      ...others.filter(isOwn).map((path): [TreePath, undefined] => [path.replace(/\/$/, ""), undefined]),
      ...modified.map(({ path, before }): [TreePath, Given] => [path, before]),
    ];
    return new Map(all.filter(([path]) => !apart.some((folder) => isUnder(folder, path))));
  }

  /** The first few names of what is not committed, for a line of prose. Empty when there is nothing. */
  async uncommittedNames(): Promise<string> {
    const differing = await this.differingFrom(await this.base(await this.tip()));
    return some([...differing.keys()].sort().map((path) => shown(this.#inWorkTree(path))));
  }

  /** How many files a merge would change. */
  async count(): Promise<number> {
    const { committed, uncommitted } = await this.#unmerged();
    return new Set([...committed.map(({ path }) => path), ...uncommitted.keys()]).size;
  }

  /**
   * All that the user's HEAD lacks, with paths from the work tree. A path's committed change comes apart from its
   * uncommitted one, which could otherwise hide it. `bytes` has the contents, by id.
   */
  async changes(): Promise<{ changes: Change[]; history: History; bytes: Map<string, Buffer> }> {
    const { committed, uncommitted, start, tip } = await this.#unmerged();
    const all = [...committed.flatMap(({ before, after }) => [before, after]), ...uncommitted.values()];
    const blobs = all.flatMap((given) => (given && isBlob(given) ? given : []));
    const [entries, bytes] = [new Map<Given | undefined, Entry>(), new Map<string, Buffer>()];
    for await (const [given, content] of blobsOf(this.#git, blobs, MOST_TEXT_BYTES)) {
      entries.set(given, { ...blobEntry(given, content?.size ?? 0), id: content?.id ?? given.id });
      if (content?.id && content.bytes) bytes.set(content.id, content.bytes);
    }
    using side = new Side(this.tree);
    const changes: Change[] = [];
    const add = (path: TreePath, before: Entry | undefined, after: Entry | undefined) =>
      isSame(before, after) || changes.push({ path: this.#inWorkTree(path), before, after });
    for (const { path, before, after } of committed) add(path, entries.get(before), entries.get(after));
    for (const [path, given] of uncommitted)
      add(path, entries.get(given), await asGitHasIt(side, path, bytes).catch(unreadable));
    const moves = tip && tip !== start ? [await describeMove(this.#git, { ref: this.ref, after: tip }, ["HEAD"])] : [];
    return { changes, bytes, history: { gitDir: this.gitDir, moves, index: [] } };
  }

  async #unmerged() {
    const tip = await this.tip();
    const [start, uncommitted] = await Promise.all([
      tip && this.sharedWith("HEAD", tip),
      this.base(tip).then((base) => this.differingFrom(base)),
    ]);
    const committed = start && tip && start !== tip ? await rawDiff(this.#git, ["diff-tree", start, tip]) : [];
    return { tip, start, uncommitted, committed };
  }

  async #commit(name: string): Promise<string | undefined> {
    return (await this.#git.text(["rev-parse", "-q", "--verify", `${name}^{commit}`], { accept: [1] })) || undefined;
  }

  #inWorkTree(path: TreePath): TreePath {
    return this.prefix ? relative(`/${this.prefix}`, `/${path}`) : path;
  }
}

function unreadable(error: unknown): Change["after"] {
  if (!isRace(error)) tolerate("EACCES")(error);
  return { kind: "file", mode: 0, size: 0, leftOut: "it cannot be read" };
}

/** Adds a small file's bytes to `bytes`, so that they are those of the entry even if a sandbox writes on. */
async function asGitHasIt(side: Side, path: TreePath, bytes: Map<string, Buffer>): Promise<Entry | undefined> {
  if ((side.findExactly(path)?.kind ?? "folder") === "folder") return undefined;
  using content = side.read(path);
  await pour(content);
  const { size, id = "" } = content;
  if (content.bytes && !content.bytes.includes(0)) bytes.set(id, content.bytes);
  return { ...blobEntry({ mode: gitModeOf(content) }, size), id };
}
