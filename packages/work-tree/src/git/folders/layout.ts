import { join, relative } from "node:path";
import { BORROWED_DIR } from "@postern/protocol";
import { isWithin, runProgram, VARIABLES } from "@postern/system";
import { configVariables } from "../git.ts";
import { GitFiles } from "../git-files.ts";
import { formatConfig, parseConfig, parseListing, type Setting } from "../repository/config-file.ts";
import { look, pointerTarget, submodulesOf } from "../repository/locate.ts";
import { NO_ONE } from "../repository/shared-config.ts";
import type { Pair } from "../sync/pair.ts";
import { digest } from "../trusted-files.ts";
import { type GitContext, type Places, storeOf } from "./places.ts";

const BASE_CONFIG: Setting[] = [["safe.directory", "*"], ...NO_ONE];
const NEEDED_TO_READ = /^(core\.(repositoryformatversion|bare|worktree|filemode|ignorecase|symlinks)|extensions\.\w+)$/;

/** A mount at a path in the work tree. */
export interface Cover {
  /** From the work tree's top. */
  path: string;
  /** What a sandbox finds there instead. With none it finds the path itself. */
  source?: string;
  writable?: boolean;
}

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

/** Leaves a file that is right alone, since a running sandbox may have it mounted. */
function provide(folder: GitFiles, path: string, bytes: string): void {
  if (folder.text(path) !== bytes) folder.write(path, { bytes });
}

/** For a git folder that a sandbox can read: a config in place of its own, which may hold credentials. */
function configCover({ workspace, root, owner }: GitContext, gitDir: string): Cover | [] {
  const path = relative(workspace, join(gitDir, "config"));
  const text = new GitFiles(workspace).text(path);
  if (text === undefined) return [];
  const [store, copy] = [storeOf(root, workspace), `config-${digest(path)}`];
  const settings = parseConfig(text).filter(([name]) => NEEDED_TO_READ.test(name));
  provide(new GitFiles(store, owner), copy, formatConfig(settings));
  return { path, source: join(store, copy) };
}

/** For a sandbox with no private git folder: the identity that the user has in `folder`, and trust in a tree whatever its owner. */
export async function gitVariables(folder: string): Promise<Record<string, string>> {
  const args = ["-C", folder, "config", "-z", "--get-regexp", "^user\\.(name|email)$"];
  const { stdout } = await runProgram("git", args, { inherit: [VARIABLES.gitConfig], timeout: 5000 });
  const identity = parseListing(stdout).filter(([name, value]) => name && value);
  return configVariables([...new Map([...BASE_CONFIG, ...identity])]);
}

/** Beneath every other config, so that it also holds in a repository that the sandbox makes. */
function systemConfig({ repository: { config } }: Pair): string {
  const identity = config.filter(([name]) => name.startsWith("user."));
  return formatConfig([["include.path", "/etc/gitconfig"], ...BASE_CONFIG, ...identity]);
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
