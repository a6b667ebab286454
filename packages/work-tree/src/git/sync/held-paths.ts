import { join, relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { printable } from "@postern/protocol";
import { hasRunUnaskedName, RUNS } from "../../copies/holds.ts";
import type { Content } from "../../files/content.ts";
import { isUnder, type TreePath, toTreePath } from "../../files/tree-path.ts";
import { shown } from "../../history/wording.ts";
import { BATCH_BYTES, blobsOf, type Given, isAbsent, rawDiff, treeOf } from "../blobs.ts";
import { type Git, range } from "../git.ts";
import type { Pair } from "./pair.ts";

/** Asks the rules for files about the paths that a sandbox's commits and index entries change. */
export class HeldPaths {
  readonly #pair: Pair;
  readonly #git: Git;

  constructor(pair: Pair, git: Git) {
    this.#pair = pair;
    this.#git = git;
  }

  /**
   * Why a ref must not go `from` one commit `to` another: a commit that the user has not `accepted` touches a held path,
   * or the move as a whole does. `standing` is the user's own commit.
   */
  async ofMove(from: string | undefined, to: string, accepted: string[], standing: string | undefined) {
    const git = this.#git;
    const commits = await git.lines(["rev-list", "--parents", "--stdin"], { lines: range([to], accepted) });
    // A merge counts for all that it changes on its own branch.
    const steps = commits.map((line) => line.split(" ", 2).join(" "));
    const lines = from ? [...steps, `${to} ${from}`] : steps;
    const listed =
      lines.length > 0 ? await rawDiff(git, ["diff-tree", "--stdin", "--root", "--no-commit-id"], { lines }) : [];
    const changes = new Map(listed.map(({ after }) => [JSON.stringify(after), after]));
    const [first] = await this.among([...changes.values()], standing, false);
    return first && `a commit touches ${shown(first[0])}, and ${printable(first[1])}`;
  }

  /** The reason for each path that is held. What the user's own commit has is no news, nor with `lacks` what it lacks. */
  async among(all: Given[], standing: string | undefined, lacks: boolean): Promise<Map<TreePath, string>> {
    const held: [Given, string][] = [];
    if (all.length > 0) this.#pair.keeper?.tree.rules.refresh();
    // A larger file is judged by its path.
    for await (const [given, content] of blobsOf(this.#git, all, BATCH_BYTES)) {
      const reason = await this.#reasonFor(given.path, content);
      if (reason) held.push([given, reason]);
    }
    const listed = held.length > 0 && standing ? await treeOf(this.#git, standing) : [];
    const own = new Map(listed.map((given) => [given.path, given]));
    const isNews = (given: Given) =>
      isAbsent(given) ? !lacks || own.has(given.path) : !isDeepStrictEqual(given, own.get(given.path));
    return new Map(held.flatMap(([given, reason]) => (isNews(given) ? [[given.path, reason]] : [])));
  }

  async #reasonFor(path: TreePath, content: Content | undefined): Promise<string | undefined> {
    const { keeper, workspace, repository, prefix } = this.#pair;
    // The rules know only the work tree, which may be one folder of the repository.
    if (!isUnder(toTreePath(prefix), path)) return hasRunUnaskedName(path) ? RUNS : undefined;
    return keeper?.tree.rules.reasonToHoldCommitted(
      relative(toTreePath(workspace), join(toTreePath(repository.top), path)),
      content,
    );
  }
}
