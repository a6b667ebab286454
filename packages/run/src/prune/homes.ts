import { lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { hasWatcher } from "@postern/host";
import { HOME_PREFIX } from "@postern/protocol";
import { isWithin, realPath, userFolder } from "@postern/system";
import { allRuns } from "../runs/find-runs.ts";
import { removeFolder, type Unsized } from "./leftover.ts";

/** Links are left out, wherever they lead. */
function foldersIn(path: string): string[] {
  if (!lstatSync(path, { throwIfNoEntry: false })?.isDirectory() || realPath(path) !== path) return [];
  const entries = readdirSync(path, { withFileTypes: true });
  return entries.filter((entry) => entry.isDirectory()).map(({ name }) => join(path, name));
}

/** What Postern keeps for one work tree, in the place that it chose itself. */
export interface Kept {
  root: string;
  /** A watcher or a run could start a sandbox on it at any moment. */
  served: boolean;
}

/** A Compose stack's watcher has its folder among the `mounted`. */
export function keptFolders(mounted: string[]): Kept[] {
  const roots = allRuns().flatMap(({ state, folder }) => (state === "ended" ? [] : (folder.record?.root ?? [])));
  return foldersIn(realPath(userFolder("STATE"))).map((folder) => {
    const root = join(folder, "root");
    return {
      root,
      served: mounted.includes(folder) || roots.map(realPath).includes(root) || hasWatcher(join(folder, "state")),
    };
  });
}

export const homesIn = (root: string): string[] => foldersIn(join(root, HOME_PREFIX.slice(0, -1)));

/** A home's time is set whenever a sandbox gets it. */
export const lastUseOf = (home: string): number => lstatSync(home).mtimeMs;

/** `mounted` are the host's paths that any container has. */
export const unusedHomes = (kept: Kept[], mounted: string[]): Unsized[] =>
  kept
    .flatMap(({ root, served }) => (served ? [] : homesIn(root)))
    .filter((home) => !mounted.some((path) => isWithin(home, path)))
    .map((home) => ({
      kind: "home",
      name: home,
      lastUsed: lastUseOf(home),
      holds: readdirSync(home).length > 0 ? "the settings, logins and history in it" : undefined,
      path: home,
      remove: () => removeFolder(home),
    }));
