import { existsSync, rmSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { isWithin } from "@postern/system";
import { toTreePath } from "../../files/tree-path.ts";
import { Git } from "../git.ts";
import { GitFiles } from "../git-files.ts";
import { rowsIn } from "../index-entries.ts";
import { parseConfig, valueIn } from "../repository/config-file.ts";
import { pointerTarget } from "../repository/locate.ts";
import { isSubmodule } from "../repository/survey.ts";
import { digest } from "../trusted-files.ts";
import { agreeOnNothing, initFor } from "./adoption.ts";
import { IndexFile, readIndex } from "./index-file.ts";
import { type Agreed, type Pair, readAgreed } from "./pair.ts";
import { Staging } from "./staging.ts";

const MOST_SUBMODULES = 1000;
const PLAIN_NAME = /^modules(\/(?!HEAD(\/|$))[\w@+][\w@+. -]*)+$/i;

/** A submodule that a sandbox has checked out, by `git submodule update --init` or `add`, and that the user lacks. */
interface NewSubmodule {
  parent: Pair;
  /** Of its git folder, from the parent's. */
  path: string;
  top: string;
}

function gitDirsIn(inside: GitFiles, folder: string): string[] {
  return inside.list(folder).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (!entry.isDirectory()) return [];
    return inside.stat(join(path, "HEAD")) ? path : gitDirsIn(inside, path);
  });
}

/** One git folder inside another could be taken for that one's hooks. */
const liesInAGitDir = (gitDir: string, path: string): boolean =>
  path !== "modules" && (existsSync(join(gitDir, path, "HEAD")) || liesInAGitDir(gitDir, dirname(path)));

export function newSubmodules(pairs: Pair[]): NewSubmodule[] {
  const known = pairs.map(({ repository }) => repository);
  function examine(parent: Pair, path: string): NewSubmodule | [] {
    const { repository, workspace, tree, seen, inside } = parent;
    const id = join(repository.id, path);
    if (!PLAIN_NAME.test(path) || known.some((other) => other.id === id)) return [];
    const config = parseConfig(inside.text(join(path, "config")) ?? "");
    const seenTop = resolve(seen.gitDir, path, valueIn(config, "core.worktree") ?? "/");
    const top = join(repository.top, relative(seen.top, seenTop));
    const isFree = isWithin(workspace, top) && !known.some((other) => other.top === top);
    if (!isFree) return [];
    const [files, pointer] = [new GitFiles(tree), relative(workspace, join(top, ".git"))];
    const store = join(dirname(parent.store), digest(id));
    if (tree !== workspace && readAgreed({ store })) {
      // The user had it and has removed it, so the copy follows.
      if (files.stat(pointer)?.isFile()) files.remove(pointer);
      rmSync(store, { recursive: true, force: true });
    }
    // With no pointer there, this is what is left of one that the user has removed.
    if (!files.stat(pointer)?.isFile()) return [];
    return { parent, path, top };
  }
  const parents = pairs.length < MOST_SUBMODULES ? pairs.filter(({ checkout }) => !checkout) : [];
  return parents.flatMap((parent) => gitDirsIn(parent.inside, "modules").flatMap((path) => examine(parent, path)));
}

/**
 * Gives the user an empty repository for a new submodule, since the user's git fails on the work tree's pointer
 * without one. Only its name and its place are the sandbox's, and the place must be a submodule in the user's index.
 * Returns what the two sides then agree on.
 */
export async function adoptSubmodule({ parent, path, top }: NewSubmodule): Promise<Agreed | undefined> {
  const { repository, owner } = parent;
  const inside = parent.inside.beneath(path);
  if (liesInAGitDir(repository.gitDir, dirname(path))) return undefined;
  const userFolder = new GitFiles(repository.gitDir, owner);
  const index = new IndexFile(Staging.of(parent));
  const entries = await index.fill(readIndex(userFolder), userFolder).entries();
  if (!rowsIn(entries, toTreePath(relative(repository.top, top))).startsWith("160000 ")) return undefined;

  const gitDir = join(repository.gitDir, path);
  const git = new Git({ gitDir, owner });
  const isNew = !existsSync(gitDir);
  if (isNew) {
    userFolder.makeFolder(path);
    await initFor(inside, gitDir, owner);
  } else if (
    !existsSync(join(gitDir, "HEAD")) ||
    valueIn(parseConfig(userFolder.text(join(path, "config")) ?? ""), "core.worktree")
  ) {
    return undefined;
  }
  await git.text(["config", "core.worktree", relative(gitDir, top)]);
  const { workspace, tree } = parent;
  if (tree !== workspace) {
    const place = new GitFiles(workspace, owner, relative(workspace, top));
    if (!place.stat(".git")) place.write(".git", { bytes: `gitdir: ${relative(top, gitDir)}\n` });
  }
  userFolder.remove(join(path, "index"));
  return agreeOnNothing(inside, gitDir);
}

/** Where the two sides keep their git folders in different places, a pointer that the sandbox wrote leads nowhere here. */
export function mendPointer({ repository: { top, gitDir, id }, workspace, seen, owner }: Pair): void {
  const tree = new GitFiles(workspace, owner, relative(workspace, top));
  const text = id === "." ? "" : (tree.text(".git") ?? "");
  if (pointerTarget(text, top) === gitDir || pointerTarget(text, seen.top) !== seen.gitDir) return;
  tree.write(".git", { bytes: `gitdir: ${relative(top, gitDir)}\n` });
}

function tracksFiles(gitDir: string): boolean {
  // An index counts its entries in these bytes.
  return readIndex(new GitFiles(gitDir))?.bytes.subarray(8, 12).some(Boolean) ?? false;
}

/**
 * Gives a submodule's folder in a copy the `.git` file that leads to its private git folder, while the user's has one and
 * its files are there. `deleted`: only the user's has one.
 */
export function alignPointer({ repository, workspace, tree, owner, seen }: Pair): "present" | "deleted" | undefined {
  if (!isSubmodule(repository)) return undefined;
  const path = relative(workspace, repository.top);
  const [copy, user] = [new GitFiles(tree, owner, path), new GitFiles(workspace, owner, path)];
  const [own, users] = [copy.stat(".git"), user.stat(".git")];
  if (!users?.isFile()) return own?.isFile() ? void copy.remove(".git") : undefined;
  const isGone = !own && copy.list(".").length === 0;
  if (isGone && (!copy.stat(".")?.isDirectory() || tracksFiles(repository.gitDir))) return "deleted";
  if (!own) copy.write(".git", { bytes: `gitdir: ${seen.gitDir}\n` });
  return "present";
}
