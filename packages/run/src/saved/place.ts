import { mkdirSync } from "node:fs";
import { join, relative } from "node:path";
import { userPath } from "@postern/protocol";
import { folderLabel, isWithin, projectFolder, realPath, userFolder } from "@postern/settings";

/** Where a work tree's saved settings are. */
export interface SavedPlace {
  project: string;
  /** The work tree's path from the project's top; empty if it is the top. */
  subfolder: string;
  file: string;
}

const savedFolder = (): string => join(userFolder("CONFIG"), "projects");

export function savedPlace(workspace = "."): SavedPlace {
  const tree = realPath(userPath(workspace));
  const project = projectFolder(tree);
  return { project, subfolder: relative(project, tree), file: join(savedFolder(), `${folderLabel(project)}.json`) };
}

/** What to hide in a work tree such as ~/.config, whose sandbox could otherwise write every project's settings. */
export function savedFolderIn(workspace: string): string[] {
  const [tree, folder] = [realPath(workspace), realPath(savedFolder())];
  if (!isWithin(tree, folder)) return [];
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  return [relative(tree, folder)];
}
