import { join, relative } from "node:path";
import { GitFiles } from "../git-files.ts";
import { look, pointerTarget, submodulesOf } from "../repository/locate.ts";
import { isWithin } from "../trusted-files.ts";
import { codeCovers, configCover } from "./covers.ts";
import type { GitLayout } from "./layout.ts";
import type { GitContext } from "./places.ts";

/** For a repository that can have no private git folder: the user's own, read-only, and with a config that says little. */
export function readOnlyLayout(context: GitContext): GitLayout {
  const top = context.workspace;
  const tree = new GitFiles(top);
  if (!look(join(top, ".git"))) return { tree: top, covers: [], mounts: [] };
  const target = pointerTarget(tree.text(".git") ?? "", top);
  const gitDir = target && target !== top && isWithin(top, target) ? target : join(top, ".git");
  const main = { top, gitDir, commonDir: gitDir };
  const modules = submodulesOf(main).filter((module) => isWithin(top, module.top));
  const covers = [
    ...[".git", relative(top, gitDir)].map((path) => ({ path, vital: true })),
    ...[main, ...modules].flatMap((place) => configCover(context, place.gitDir)),
    ...modules.map((module) => ({ path: relative(top, join(module.top, ".git")) })),
    ...codeCovers(context, [main, ...modules]),
  ];
  return { tree: top, covers, mounts: [] };
}
