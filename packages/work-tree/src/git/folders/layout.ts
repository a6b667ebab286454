import { join, relative } from "node:path";
import { BORROWED_DIR } from "@postern/protocol";
import { isWithin } from "@postern/system";
import { GitFiles } from "../git-files.ts";
import { formatConfig } from "../repository/config-file.ts";
import { look, pointerTarget, submodulesOf } from "../repository/locate.ts";
import { NO_ONE } from "../sync/lent-files.ts";
import type { Pair } from "../sync/pair.ts";
import { digest } from "../trusted-files.ts";
import { type Cover, configCover, provide } from "./covers.ts";
import type { GitContext, Places } from "./places.ts";

/** What a sandbox must mount for git. Plain data. */
export interface GitLayout {
  /** The host's folder that is its work tree. */
  tree: string;
  covers: Cover[];
  /** Outside the work tree, parents first. */
  mounts: { source: string; target: string; readOnly: boolean }[];
  /** A second place for the work tree, inside the repository's top. Commands start there. */
  alias?: string | undefined;
  /** Absent when it has no private git folder. */
  env?: Record<string, string>;
}

/** Beneath every other config, so that it also holds in a repository that the sandbox makes. */
function systemConfig({ repository: { config } }: Pair): string {
  const identity = config.filter(([name]) => name.startsWith("user."));
  return formatConfig([["include.path", "/etc/gitconfig"], ["safe.directory", "*"], ...NO_ONE, ...identity]);
}

export function privateLayout(places: Places, pairs: Pair[]): GitLayout {
  const { context, path, files, prefix, seenTop, seenGitDir, tree } = places;
  const main = pairs[0] as Pair;
  const { gitDir, commonDir } = main.repository;
  for (const name of ["git", "empty", "borrowed/git", "borrowed/nested", "top/.git", join("top", prefix)])
    files.makeFolder(name);
  provide(files, "borrowed/gitconfig", systemConfig(main));
  const pointerTo = ({ repository: { id, top } }: Pair): Cover => {
    const name = join("pointers", digest(id));
    provide(files, name, `gitdir: ${join(seenGitDir, id)}\n`);
    return { path: relative(context.workspace, join(top, ".git")), source: join(path, name) };
  };

  const own = { source: join(path, "git"), target: seenGitDir, readOnly: false };
  const inTree = seenGitDir === join(context.workPath, ".git");
  const covers: Cover[] = inTree ? [{ path: ".git", source: own.source, writable: true }] : [];
  if (tree === context.workspace) {
    const pointers = pairs.filter(
      ({ repository: { top } }) => isWithin(tree, top) && look(join(top, ".git"))?.isFile(),
    );
    const strays = [commonDir, gitDir].filter((folder) => isWithin(tree, folder) && folder !== join(tree, ".git"));
    covers.push(
      ...pointers.map(pointerTo),
      ...strays.slice(0, 1).map((folder) => ({ path: relative(tree, folder), source: join(path, "empty") })),
    );
  }
  const mounts = [
    { source: join(path, "borrowed"), target: BORROWED_DIR, readOnly: true },
    ...(prefix ? [{ source: join(path, "top"), target: seenTop, readOnly: true }] : []),
    ...(inTree ? [] : [own]),
  ];
  const alias = prefix ? join(seenTop, prefix) : undefined;
  return { tree, covers, mounts, alias, env: { GIT_CONFIG_SYSTEM: join(BORROWED_DIR, "gitconfig") } };
}

/** For a shared work tree whose repository can have no private git folder: the user's own, read-only, and with a config that says little. */
export function readOnlyLayout(context: GitContext): GitLayout {
  const top = context.workspace;
  const tree = new GitFiles(top);
  if (!look(join(top, ".git"))) return { tree: top, covers: [], mounts: [] };
  const target = pointerTarget(tree.text(".git") ?? "", top);
  const gitDir = target && target !== top && isWithin(top, target) ? target : join(top, ".git");
  const main = { top, gitDir, commonDir: gitDir };
  const modules = submodulesOf(main).filter((module) => isWithin(top, module.top));
  const covers = [
    ...[...new Set([".git", relative(top, gitDir)])].map((path) => ({ path })),
    ...[main, ...modules].flatMap((place) => configCover(context, place.gitDir)),
    ...modules.map((module) => ({ path: relative(top, join(module.top, ".git")) })),
  ];
  return { tree: top, covers, mounts: [] };
}
