import type { Stats } from "node:fs";
import { dirname, join } from "node:path";
import { isFresh, STEP_MS, statOf } from "../trusted-files.ts";
import { ALTERNATES, hookFolders } from "./lent-files.ts";
import { newSubmodules } from "./new-submodules.ts";
import type { Pair } from "./pair.ts";
import { hostPaths, insidePaths } from "./stamp.ts";

export type GitSide = "host" | "inside";

/** For each side, whether it is still as it was. */
export type Baseline = Record<GitSide, () => boolean>;

const isSame = (one: Stats | undefined, other: Stats | undefined): boolean =>
  one?.ino === other?.ino && one?.size === other?.size && one?.ctimeMs === other?.ctimeMs;

function unchanged(look: () => (Stats | undefined)[], began: number): () => boolean {
  const before = look();
  if (before.some((stats) => stats && (isFresh(stats) || stats.ctimeMs > began - STEP_MS))) return () => false;
  return () => look().every((stats, index) => isSame(stats, before[index]));
}

function hostLook(pair: Pair): () => (Stats | undefined)[] {
  const { gitDir, commonDir, configFiles } = pair.repository;
  const folders = [gitDir, commonDir, ...["info", "worktrees", "modules"].map((name) => join(commonDir, name))];
  const all = new Set([
    ...folders,
    ...hookFolders(pair),
    ...configFiles,
    join(commonDir, ALTERNATES),
    ...hostPaths(pair),
  ]);
  // A file that appears changes the time of its folder.
  const paths = [...all].filter((path) => !all.has(dirname(path)) || statOf(path));
  return () => paths.map(statOf);
}

function insideLook(pair: Pair): () => (Stats | undefined)[] {
  const { inside } = pair;
  const paths = [".", ...insidePaths(pair), ...inside.folders("refs/heads"), ...inside.folders("refs/tags")];
  return () => inside.stats(paths);
}

/**
 * Notes the times of the files that the stamps rest on, and of the folders that they were found in. Asking again lists
 * and parses nothing, so it is cheap enough for every command. `began` is when the pairs began to be read.
 */
export function baselineOf(pairs: Pair[], began: number): Baseline {
  const side = (lookAt: typeof hostLook) => {
    const looks = pairs.map(lookAt);
    return unchanged(() => looks.flatMap((look) => look()), began);
  };
  const inside = side(insideLook);
  // Were this folder to appear, the time of the git folder would show it.
  const hasModules = pairs.some((pair) => pair.inside.stat("modules"));
  return { host: side(hostLook), inside: () => inside() && !(hasModules && newSubmodules(pairs).length > 0) };
}
