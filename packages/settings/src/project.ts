import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { HOME_PREFIX } from "@postern/protocol";
import { findTop } from "@postern/system";
import { isWithin, realPath } from "./paths.ts";
import { defaultPlaces } from "./places.ts";

/**
 * The top of the git repository that holds `folder`, or else the folder itself, free of links. A repository that holds
 * the user's home, as one of dotfiles does, is no project: all their folders would share one sandbox's home.
 */
export function projectFolder(folder: string): string {
  const real = realPath(folder);
  const top = existsSync(real) ? findTop(real) : undefined;
  return top === undefined || isWithin(top, realPath(homedir())) ? real : top;
}

function hasUsedHome(root: string): boolean {
  const homes = join(root, HOME_PREFIX);
  const found = existsSync(homes) ? readdirSync(homes, { withFileTypes: true }) : [];
  return found.some((home) => home.isDirectory() && readdirSync(join(homes, home.name)).length > 0);
}

/** The record root for a run in `workspace`: its project's, unless the folder has homes of its own with files in them. */
export function projectRoot(workspace: string): string {
  const [own, shared] = [defaultPlaces(workspace).root, defaultPlaces(projectFolder(workspace)).root];
  return own !== shared && hasUsedHome(own) ? own : shared;
}
