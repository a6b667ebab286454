import { join, relative } from "node:path";
import { debugFailure, quote } from "@postern/protocol";
import { GitFiles } from "../git-files.ts";
import { readIndex } from "../sync/index-file.ts";
import { entriesOf } from "../trusted-files.ts";
import { isInert } from "./inert.ts";
import { type Location, look, pointerTarget } from "./locate.ts";
import { BULK, findGitFolders } from "./nested.ts";
import { codeInWorkTree } from "./work-tree-code.ts";

export interface Search {
  workspace: string;
  /** The user's repositories there. */
  known: Location[];
  since: number;
  /** Where a search leaves what it saw, for the next. */
  memoryFile: string;
  /** Whether every sandbox since then had this path covered. */
  wasCovered(path: string): boolean;
}

/** Git enters a repository that its index names. An index of version 4 abbreviates its paths. */
function indexMayName(name: string, { gitDir }: Location): boolean {
  const bytes = readIndex(new GitFiles(gitDir))?.bytes;
  return bytes !== undefined && (bytes[7] === 4 || bytes.includes(name));
}

/** Git writes through a link anywhere in its folder. The objects are too many to search, and are never written over. */
function linksIn(folder: string, apartFrom = "objects"): string[] {
  return entriesOf(folder).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isSymbolicLink()) return path;
    return entry.isDirectory() && entry.name !== apartFrom ? linksIn(path, "") : [];
  });
}

/** One line for each thing that changed in the work tree while sandboxes ran, and that the user's git would run. */
export async function findSuspects(search: Search): Promise<string[]> {
  const { workspace, known, since, wasCovered } = search;
  const tree = new GitFiles(workspace);
  const changed = (path: string) => {
    try {
      return (look(path)?.ctimeMs ?? 0) >= since;
    } catch (error) {
      return debugFailure("examining a git folder")(error) ?? true;
    }
  };
  const within = (folder: string) => entriesOf(folder).map(({ name }) => join(folder, name));
  const shown = (path: string) => quote(relative(workspace, path));

  function isSuspect(dotGit: string): boolean {
    const own = known.find(({ top }) => join(top, ".git") === dotGit);
    const isSubmodule = own !== undefined && own.top !== workspace;
    if (isSubmodule && pointerTarget(tree.text(relative(workspace, dotGit)) ?? "", own.top) === own.gitDir)
      return false;
    if (!look(dotGit)?.isDirectory() || !within(dotGit).includes(join(dotGit, "HEAD"))) return changed(dotGit);
    const settings = ["config", "config.worktree", "commondir", "hooks"].map((name) => join(dotGit, name));
    const touched = [...settings, ...within(join(dotGit, "hooks")), ...linksIn(dotGit)].some(changed);
    return touched && !isInert(tree.beneath(relative(workspace, dotGit)));
  }

  const lines: string[] = [];
  const searchBulk = () => known.some((place) => indexMayName(BULK, place));
  for (const path of await findGitFolders(workspace, search.memoryFile, searchBulk)) {
    if (wasCovered(path) || !isSuspect(path)) continue;
    lines.push(
      `${shown(path)} was made or changed while a sandbox ran: git runs what its config and hooks say, so check them before you use git there`,
    );
  }
  for (const { path } of known.flatMap((place) => codeInWorkTree(workspace, place))) {
    if (wasCovered(path) || path.endsWith("/.git") || ![path, ...within(path)].some(changed)) continue;
    lines.push(`${shown(path)} changed while a sandbox could write it, and your git runs or obeys it: check it first`);
  }
  return lines;
}
