import { type Content, contentOf } from "../files/content.ts";
import type { Entry } from "../files/entry.ts";
import { type TreePath, toTreePath } from "../files/tree-path.ts";
import type { Git, GitCall } from "./git.ts";

/** So much is read at once. */
export const BATCH_BYTES = 32 * 1024 * 1024;

/** What a commit or an index gives a path, from the repository's top. Where it lacks the path, the mode is all zeros. */
export interface Given {
  path: TreePath;
  mode: string;
  id: string;
}

export const isAbsent = ({ mode }: Given): boolean => /^0+$/.test(mode);
export const isBlob = ({ mode }: Given): boolean => /^1[02]/.test(mode);

/** Reads a row of `ls-files --stage` or `ls-tree`. */
export function givenOf(row: string): Given {
  const [, mode = "", id = "", path = ""] = /^(\d+) (?:blob |tree |commit )?(\w+)[^\t]*\t(.*)/s.exec(row) ?? [];
  return { path, mode, id };
}

export const treeOf = async (git: Git, commit: string, call?: GitCall): Promise<Given[]> =>
  (await git.records(["ls-tree", "-r", "-z", commit], call)).map(givenOf);

/** A repository's path from the top of the work tree, which is its folder `prefix`. None if it lies outside. */
export function inWorkTree(prefix: string, path: TreePath): TreePath[] {
  const start = prefix && `${toTreePath(prefix)}/`;
  return path.startsWith(start) ? [path.slice(start.length)] : [];
}

/** Runs `ls-files` on the repository's folder `prefix`. The paths are from the repository's top. */
export const listFiles = (git: Git, prefix: string, flags: string[], call?: GitCall): Promise<TreePath[]> =>
  git.records(["--literal-pathspecs", "ls-files", "-z", ...flags, "--", prefix || "."], call);

/** Runs `diff-tree`, `diff-index` or `diff-files`, and gives both sides of each path that differs. */
export async function rawDiff(git: Git, [command = "", ...args]: string[], call?: GitCall) {
  const flags = ["-r", "-z", "--no-renames", "--no-abbrev"];
  const listed = await git.records(["--literal-pathspecs", command, ...flags, ...args], call);
  const changes: { path: TreePath; before: Given; after: Given }[] = [];
  for (let at = 0; at < listed.length; at += 2) {
    const [oldMode = "", mode = "", oldId = "", id = ""] = (listed[at] as string).slice(1).split(" ");
    const path = listed[at + 1] as string;
    changes.push({ path, before: { path, mode: oldMode, id: oldId }, after: { path, mode, id } });
  }
  return changes;
}

/** What git's mode says of a file or a link. */
export const blobEntry = ({ mode }: Pick<Given, "mode">, size: number) =>
  mode === "120000"
    ? { kind: "link" as const, mode: 0, size }
    : { kind: "file" as const, mode: mode === "100755" ? 0o755 : 0o644, size };

/** Git knows of a file's mode only whether it can be run. */
export const gitModeOf = ({ kind, mode }: Entry): string =>
  kind === "link" ? "120000" : mode & 0o100 ? "100755" : "100644";

/** Reads many blobs with few processes, in any order. One of more than `most` bytes comes without them, and with no id. */
export async function* blobsOf(git: Git, all: Given[], most: number): AsyncGenerator<[Given, Content | undefined]> {
  const ids = all.filter(isBlob).map(({ id }) => id);
  const listed = ids.length > 0 ? await git.lines(["cat-file", "--batch-check", "--buffer"], { lines: ids }) : [];
  const sizes = new Map(listed.map((line) => [line.split(" ")[0], Number(line.split(" ")[2])]));
  const batches = [{ size: 0, members: [] as Given[] }];
  for (const given of all) {
    const size = sizes.get(given.id) ?? Number.NaN;
    if (size <= most) {
      if ((batches[0]?.size ?? 0) + size > BATCH_BYTES) batches.unshift({ size: 0, members: [] });
      const [batch] = batches as [(typeof batches)[number]];
      batch.size += size;
      batch.members.push(given);
    } else yield [given, isAbsent(given) ? undefined : { ...blobEntry(given, size || 0), [Symbol.dispose]() {} }];
  }
  for (const { members } of batches.filter(({ members }) => members.length > 0)) {
    const bytes = await git.bytes(["cat-file", "--batch", "--buffer"], { lines: members.map(({ id }) => id) });
    let end = -1;
    for (const given of members) {
      const start = bytes.indexOf("\n", end + 1) + 1;
      end = start + (sizes.get(given.id) as number);
      yield [given, contentOf(blobEntry(given, 0), bytes.subarray(start, end))];
    }
  }
}
