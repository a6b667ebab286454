import { lstatSync, statSync } from "node:fs";
import { dirname, join } from "node:path";

/** The nearest folder with a `.git`. As in git, another owner's or another disk's does not count. */
export function findTop(workspace: string): string | undefined {
  const { uid, dev } = statSync(workspace);
  for (let folder = workspace; folder === workspace || statSync(folder).dev === dev; folder = dirname(folder)) {
    const found = lstatSync(join(folder, ".git"), { throwIfNoEntry: false });
    if (found) return folder === workspace || found.uid === uid ? folder : undefined;
    if (folder === "/") break;
  }
  return undefined;
}
