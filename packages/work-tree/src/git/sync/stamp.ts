import type { Stats } from "node:fs";
import { join } from "node:path";
import { isPartial } from "../repository/survey.ts";
import { digest, foldersBeneath, foldersIn, isFresh, statOf } from "../trusted-files.ts";
import { ALTERNATES, lentSources } from "./lent-files.ts";
import { OPERATION_FILES } from "./operation.ts";
import type { Pair } from "./pair.ts";

/** Each side's differs whenever a round might find something to do. It is undefined when it is too soon to tell. */
export interface Stamps {
  host: string | undefined;
  inside: string | undefined;
}

function stampOf(stats: (Stats | undefined)[], rest: unknown): string | undefined {
  if (stats.some((one) => one && isFresh(one))) return undefined;
  return digest(JSON.stringify([stats.map((one) => one && [one.ino, one.size, one.mtimeMs, one.ctimeMs]), rest]));
}

/** The paths whose times make the host's stamp. */
export function hostPaths(pair: Pair): string[] {
  const { gitDir, commonDir } = pair.repository;
  const heads = (folder: string) => [join(folder, "HEAD"), join(folder, "reftable/tables.list")];
  return [
    ...[...new Set([gitDir, commonDir, ...foldersIn(join(commonDir, "worktrees"))])].flatMap(heads),
    ...["index", ...OPERATION_FILES].map((name) => join(gitDir, name)),
    join(commonDir, "packed-refs"),
    // Git changes a ref by a rename, which shows in its folder.
    ...foldersBeneath(join(commonDir, "refs")),
    ...lentSources(pair),
    ...(pair.keeper ? [pair.keeper.heldFile(gitDir)] : []),
    // Where a partial clone and LFS put the content that they fetch for commits that are there already.
    ...(isPartial(pair.repository) ? [join(commonDir, "objects/pack")] : []),
    join(commonDir, "lfs/incomplete"),
  ];
}

const hostStamp = (pair: Pair): string | undefined =>
  stampOf(hostPaths(pair).map(statOf), [pair.repository.config, pair.hidden, pair.masked, pair.seen]);

export function insidePaths({ inside }: Pair): string[] {
  const present = new Set(inside.list(".").map(({ name }) => name));
  const own = ["HEAD", "index", "packed-refs", "refs", ...OPERATION_FILES].filter((name) => present.has(name));
  return [...own, ALTERNATES, ...inside.files("refs/heads"), ...inside.files("refs/tags")];
}

export function insideStamp(pair: Pair): string | undefined {
  const paths = insidePaths(pair);
  return stampOf(pair.inside.stats(paths), paths);
}

/** It starts no git. */
export const stampsOf = (pair: Pair): Stamps => ({ host: hostStamp(pair), inside: insideStamp(pair) });
