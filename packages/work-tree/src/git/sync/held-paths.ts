import { join, relative } from "node:path";
import { printable } from "@postern/protocol";
import { hasRunUnaskedName, RUNS } from "../../copies/holds.ts";
import type { Content } from "../../files/content.ts";
import { isUnder, type TreePath, toTreePath } from "../../files/tree-path.ts";
import { shown } from "../../history/wording.ts";
import { BATCH_BYTES, blobsOf, fields, type Given, isAbsent, rawDiff } from "../blobs.ts";
import type { Pair } from "./pair.ts";
import { lines, range, type Staging } from "./staging.ts";

/** Asks the rules for files about the paths that a sandbox's commits and index entries change. */
export class HeldPaths {
  readonly #pair: Pair;
  readonly #staging: Staging;

  constructor(pair: Pair, staging: Staging) {
    this.#pair = pair;
    this.#staging = staging;
  }

  /**
   * Why a ref must not go `from` one commit `to` another: a commit that the user has not `accepted` touches a held path,
   * or the move as a whole does. `standing` is the user's own commit.
   */
  async ofMove(from: string | undefined, to: string, accepted: string[], standing: string | undefined) {
    const { git } = this.#staging;
    const commits = await git.text(["rev-list", "--parents", "--stdin"], { input: range([to], accepted) });
    // A merge counts for all that it changes on its own branch.
    const steps = commits.split("\n").map((line) => line.split(" ", 2).join(" "));
    const input = lines([...steps, from ? `${to} ${from}` : ""].filter(Boolean));
    const listed = input ? await rawDiff(git, ["diff-tree", "--stdin", "--root", "--no-commit-id"], { input }) : [];
    const changes = new Map(listed.map(({ after }) => [JSON.stringify(after), after]));
    const [first] = await this.among([...changes.values()], standing, false);
    return first && `a commit touches ${shown(first[0])}, and ${printable(first[1])}`;
  }

  /** The reason for each path that is held. What the user's own commit has is no news, nor with `lacks` what it lacks. */
  async among(all: Given[], standing: string | undefined, lacks: boolean): Promise<Map<TreePath, string>> {
    const held: [Given, string][] = [];
    if (all.length > 0) this.#pair.keeper?.rules().refresh();
    // A larger file is judged by its path.
    for await (const [given, content] of blobsOf(this.#staging.git, all, BATCH_BYTES)) {
      const reason = await this.#reasonFor(given.path, content);
      if (reason) held.push([given, reason]);
    }
    const listed =
      held.length > 0 && standing ? fields(await this.#staging.git.bytes(["ls-tree", "-r", "-z", standing])) : [];
    const own = new Map(listed.map((line) => [line.slice(line.indexOf("\t") + 1), line.split(/[ \t]/, 3)]));
    const isNews = (given: Given) => {
      const { path, mode, id } = given;
      const [ownMode, , ownId] = own.get(path) ?? [];
      return isAbsent(given) ? !lacks || own.has(path) : mode !== ownMode || id !== ownId;
    };
    return new Map(held.flatMap(([given, reason]) => (isNews(given) ? [[given.path, reason]] : [])));
  }

  async #reasonFor(path: TreePath, content: Content | undefined): Promise<string | undefined> {
    const { keeper, workspace, repository, prefix } = this.#pair;
    // The rules know only the work tree, which may be one folder of the repository.
    if (!isUnder(toTreePath(prefix), path)) return hasRunUnaskedName(path) ? RUNS : undefined;
    return keeper
      ?.rules()
      .reasonToHoldCommitted(relative(toTreePath(workspace), join(toTreePath(repository.top), path)), content);
  }
}
