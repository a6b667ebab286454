import { join, relative } from "node:path";
import { printable } from "@postern/protocol";
import { hasRunUnaskedName, RUNS } from "../../copies/holds.ts";
import { type Content, contentOf } from "../../files/content.ts";
import { isUnder, type TreePath, toTreePath } from "../../files/tree-path.ts";
import { shown } from "../../history/wording.ts";
import type { Pair } from "./pair.ts";
import { lines, range, type Staging } from "./staging.ts";

/** So much is read at once. A larger file is judged by its path. */
const BATCH_BYTES = 32 * 1024 * 1024;
const ABSENT = /^0+$/;

/** What a commit or an index gives a path, from the repository's top. A deletion has a mode of zeros. */
export interface Given {
  path: TreePath;
  mode: string;
  id: string;
}

const fields = (bytes: Buffer): string[] => bytes.toString("latin1").split("\0").slice(0, -1);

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
    const args = ["diff-tree", "--stdin", "-r", "-z", "--root", "--no-renames", "--no-commit-id", "--no-abbrev"];
    const listed = input ? fields(await git.bytes(args, { input })) : [];
    const changes = new Map<string, Given>();
    for (let at = 0; at < listed.length; at += 2) {
      const [[, mode = "", , id = ""], path] = [(listed[at] as string).split(" "), listed[at + 1] as string];
      changes.set(`${mode} ${id} ${path}`, { path, mode, id });
    }
    const [first] = await this.among([...changes.values()], standing, false);
    return first && `a commit touches ${shown(first[0])}, and ${printable(first[1])}`;
  }

  /** The reason for each path that is held. What the user's own commit has is no news, nor with `lacks` what it lacks. */
  async among(all: Given[], standing: string | undefined, lacks: boolean): Promise<Map<TreePath, string>> {
    const held: [Given, string][] = [];
    if (all.length > 0) this.#pair.keeper?.rules().refresh();
    for await (const [given, content] of this.#contents(all)) {
      const reason = await this.#reasonFor(given.path, content);
      if (reason) held.push([given, reason]);
    }
    const listed =
      held.length > 0 && standing ? fields(await this.#staging.git.bytes(["ls-tree", "-r", "-z", standing])) : [];
    const own = new Map(listed.map((line) => [line.slice(line.indexOf("\t") + 1), line.split(/[ \t]/, 3)]));
    const isNews = ({ path, mode, id }: Given) => {
      const [ownMode, , ownId] = own.get(path) ?? [];
      return ABSENT.test(mode) ? !lacks || own.has(path) : mode !== ownMode || id !== ownId;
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

  async *#contents(all: Given[]): AsyncGenerator<[Given, Content | undefined]> {
    const { git } = this.#staging;
    const ids = all.flatMap(({ mode, id }) => (/^1[02]/.test(mode) ? id : []));
    const listed = ids.length > 0 ? await git.text(["cat-file", "--batch-check"], { input: lines(ids) }) : "";
    const sizes = new Map(listed.split("\n").map((line) => [line.split(" ")[0], Number(line.split(" ")[2])]));
    const batches = [{ size: 0, members: [] as Given[] }];
    for (const given of all) {
      const size = sizes.get(given.id) ?? Number.NaN;
      if (size <= BATCH_BYTES) {
        if ((batches[0]?.size ?? 0) + size > BATCH_BYTES) batches.unshift({ size: 0, members: [] });
        const [batch] = batches as [(typeof batches)[number]];
        batch.size += size;
        batch.members.push(given);
      } else
        yield [given, ABSENT.test(given.mode) ? undefined : { ...blobEntry(given, size || 0), [Symbol.dispose]() {} }];
    }
    for (const { members } of batches.filter(({ members }) => members.length > 0)) {
      const bytes = await git.bytes(["cat-file", "--batch"], { input: lines(members.map(({ id }) => id)) });
      let end = -1;
      for (const given of members) {
        const start = bytes.indexOf("\n", end + 1) + 1;
        end = start + (sizes.get(given.id) as number);
        yield [given, contentOf(blobEntry(given, 0), bytes.subarray(start, end))];
      }
    }
  }
}

/** What git's mode says of a file or a link. */
export const blobEntry = ({ mode }: Pick<Given, "mode">, size: number) =>
  mode === "120000"
    ? { kind: "link" as const, mode: 0, size }
    : { kind: "file" as const, mode: mode === "100755" ? 0o755 : 0o644, size };
