import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { UntrustedFolder } from "@postern/system";
import { MOST_IGNORED } from "../copies/copy.ts";
import { obstacleNotices, omittedNotice, withheldNotice } from "../copies/messages.ts";
import { hasSecretName } from "../copies/secrets/findings.ts";
import { AgreedTree } from "../files/agreed.ts";
import { Carrier } from "../files/carrier.ts";
import { versionOf } from "../files/entry.ts";
import { isInDependencies } from "../files/names.ts";
import type { Rules } from "../files/rules.ts";
import { isRace, Side } from "../files/side.ts";
import { Survey, type SurveyOptions, type SyncParts } from "../files/survey.ts";
import { foldersOf, parentOf, type TreePath, toTreePath } from "../files/tree-path.ts";
import { inWorkTree, listFiles, rawDiff } from "../git/blobs.ts";
import type { Git } from "../git/git.ts";
import type { Pair } from "../git/sync/pair.ts";
import { ChangeLog } from "../history/change-log.ts";
import { withCheckoutGit } from "./branch-files.ts";

/** Carries files one way, as a copy gets them. With `worked`, what was changed at the far end stays as it is. */
export class OneWay implements Disposable {
  readonly parts: SyncParts;
  /** What the user should hear of. */
  readonly notices: string[] = [];

  /** `folder` keeps what has been carried, on the disk of `to`. */
  constructor(from: Side, to: string, folder: string, owner: Pair["owner"], rules: Rules, most = MOST_IGNORED) {
    mkdirSync(join(folder, "drafts"), { recursive: true });
    const copy = new Side(to, { owner, drafts: join(folder, "drafts") });
    const [agreed, waiting] = [new AgreedTree(folder), new ChangeLog(folder)];
    this.parts = { user: from, copy, agreed, waiting, rules, most, watch() {} };
  }

  /** The folders above these paths must be there. */
  async carry(paths: TreePath[], options: Pick<SurveyOptions, "worked" | "stale">): Promise<void> {
    const { user, copy, agreed } = this.parts;
    for (const path of [...foldersOf(paths)].sort()) {
      const [own, other] = [user.find(path), copy.find(path)].map(versionOf) as [string, string];
      if (!agreed.get(path)) agreed.set(path, { user: own, copy: other, userStamp: 0, copyStamp: 0 });
    }
    const survey = await new Survey(this.parts, { ...options, sides: ["user", "copy"] }).only(paths);
    const due = survey.differences.filter(
      ({ verdict, user }) =>
        verdict === "in" || verdict === "withhold" || (verdict === "agree" && user?.kind === "folder"),
    );
    const carrier = new Carrier(this.parts, { ...options, record: () => undefined, begun: undefined, atWork: false });
    const { obstacles } = await carrier.carry(due);
    const faults = [...survey.failures, ...obstacles].filter(([, { way, error }]) => way === "in" && !isRace(error));
    const omitted = survey.omitted.length > 0 ? [omittedNotice(survey.omitted)] : [];
    this.notices.push(...[...obstacleNotices(faults, copy.root), ...omitted].map(({ text }) => text));
  }

  [Symbol.dispose](): void {
    const { user, copy, agreed } = this.parts;
    agreed.flush();
    agreed.close();
    for (const side of [user, copy]) side[Symbol.dispose]();
  }
}

/** Gives a branch's checkout what git does not: the user's dependencies and other ignored files, without their secrets. */
export class IgnoredFiles {
  readonly #pair: Pair;
  readonly #checkout: string;
  readonly #ref: string;
  readonly #rules: Rules;
  readonly #git: Git;

  /** `checkout` is the private git folder that has it. */
  constructor(pair: Pair, checkout: string, branch: string, rules: Rules) {
    this.#pair = pair;
    this.#checkout = checkout;
    this.#ref = `refs/heads/${branch}`;
    this.#rules = rules;
    this.#git = pair.repository.git.with({ workTree: pair.repository.top });
  }

  /** For a new checkout, while git is still filling it. With `uncommitted`, the user's changes come too. */
  async fill(checkedOut: Promise<unknown>, uncommitted: boolean): Promise<string[]> {
    // Git could make a link of the subfolder, which is then refused.
    if (this.#pair.prefix) await checkedOut;
    const [ignored, differing] = await Promise.all([
      this.#ignored(),
      rawDiff(this.#git, ["diff-index", "--cached", this.#ref, "--"]),
    ]);
    // Where the branch tracks a path that the user's does not, git's version is the one to have.
    const tracked = differing.flatMap(({ path }) => inWorkTree(this.#pair.prefix, path));
    const [taken, above] = [new Set(tracked), foldersOf(tracked)];
    const isFree = (path: TreePath) => !above.has(path) && ![path, ...foldersOf([path])].some((one) => taken.has(one));
    const paths = ignored.filter(isFree);
    using way = this.#open();
    const makeFoldersFor = (all: TreePath[]) => {
      using tree = new UntrustedFolder(this.#pair.tree, { encoding: "latin1", owner: this.#pair.owner });
      for (const folder of new Set(all.map(parentOf))) tree.enter(folder, { create: true }).close();
    };
    makeFoldersFor(paths);
    await way.carry(paths, { worked: false });
    await checkedOut;
    if (uncommitted) {
      const changed = [...tracked, ...(await this.#list("--modified", "--others"))];
      makeFoldersFor(changed.filter((path) => way.parts.user.find(path)));
      await way.carry(changed, { worked: false });
    }
    await this.#removeUnignored(paths);
    return this.#notices(way);
  }

  /** At a later start, files with secrets follow the user's. With `stale`, the rules have changed, and judge all anew. */
  async refresh(stale: boolean): Promise<string[]> {
    using way = this.#open();
    const { agreed, copy } = way.parts;
    const isDue = (path: TreePath) => (stale ? !isInDependencies(path) : hasSecretName(path));
    const masked = agreed.masked().map(({ path }) => path);
    const paths = [...(await this.#ignored()).filter(isDue), ...masked];
    const hasFolder = (path: TreePath) => !parentOf(path) || copy.findExactly(parentOf(path))?.kind === "folder";
    const isNew = (path: TreePath) => !agreed.get(path) && !copy.find(path);
    const due = paths.filter(hasFolder);
    const added = due.filter(isNew);
    await way.carry(due, { worked: true, stale });
    await this.#removeUnignored(added);
    return this.#notices(way);
  }

  #open(): OneWay {
    const { workspace, tree, owner } = this.#pair;
    return new OneWay(new Side(workspace, { owner }), tree, join(this.#checkout, "ignored"), owner, this.#rules);
  }

  #notices({ parts: { agreed }, notices }: OneWay): string[] {
    const masked = agreed.masked();
    return masked.length > 0 ? [withheldNotice(masked).text, ...notices] : notices;
  }

  /** Folders are named whole. */
  #ignored(): Promise<TreePath[]> {
    return this.#list("--others", "--ignored", "--directory");
  }

  async #list(...args: string[]): Promise<TreePath[]> {
    const { prefix } = this.#pair;
    const listed = (await listFiles(this.#git, prefix, ["--exclude-standard", ...args])).map((path) =>
      path.replace(/\/$/, ""),
    );
    // Git also names a folder that merely has nothing else in it.
    const above = foldersOf(listed);
    return listed.flatMap((path) => (above.has(path) ? [] : inWorkTree(prefix, path)));
  }

  /** What the branch's own rules do not ignore would pass for its work. */
  async #removeUnignored(brought: TreePath[]): Promise<void> {
    const { repository, tree, prefix } = this.#pair;
    using side = new Side(tree);
    const paths = brought.filter((path) => side.findExactly(path));
    if (paths.length === 0) return;
    const start = prefix ? `./${toTreePath(prefix)}/` : "./";
    const call = { records: paths.map((path) => start + path), accept: [1] };
    const place = { checkout: this.#checkout, gitDir: repository.gitDir, prefix };
    const check = ["check-ignore", "-z", "--stdin"];
    const ignored = new Set(await withCheckoutGit(place, this.#ref, (git) => git.records(check, call)));
    using folder = new UntrustedFolder(tree, { encoding: "latin1" });
    for (const path of paths) if (!ignored.has(start + path)) folder.removeTree(path);
  }
}
