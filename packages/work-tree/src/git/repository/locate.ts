import { existsSync, lstatSync, type Stats } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { debugFailure, PosternError, quote } from "@postern/protocol";
import { findTop, realPath } from "@postern/system";
import { foldersIn, readSmall, statOf } from "../trusted-files.ts";
import { parseConfig, valueIn } from "./config-file.ts";

/** Where one of the user's repositories keeps things. */
export interface Location {
  /** The top of its work tree. */
  top: string;
  /** Holds HEAD and the index. */
  gitDir: string;
  /** Holds the objects, refs and config. It is `gitDir` except in a linked worktree. */
  commonDir: string;
}

/** The repository is there, but no private git folder can be made for it. */
export class Unusable extends PosternError {
  constructor(message: string) {
    super("unsupported", message);
  }
}

/** Follows no link at the path's end. Throws when its folder is there and cannot be searched. */
export function look(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch (error) {
    if (statOf(dirname(path))?.isDirectory()) throw error;
    return undefined;
  }
}

/** Where a `.git` file says that its git folder is. */
export function pointerTarget(text: string, top: string): string | undefined {
  const named = /^gitdir: (.+)/.exec(text)?.[1];
  return named && resolve(top, named.trim());
}

function workTreeOf(gitDir: string): string | undefined {
  const named = valueIn(parseConfig(readSmall(join(gitDir, "config"))), "core.worktree");
  return named && resolve(gitDir, named);
}

/** A sandbox could have written a `.git` file, so only a git folder that points back at `top` is believed. */
export function locate(top: string): Location {
  const dotGit = join(top, ".git");
  const pointer = look(dotGit)?.isDirectory() ? undefined : (pointerTarget(readSmall(dotGit), top) ?? "");
  const gitDir = pointer ? realPath(pointer) : dotGit;
  if (!existsSync(join(gitDir, "HEAD"))) {
    throw new Unusable(`there is no git folder at ${quote(gitDir)} where Postern runs: work in a whole clone`);
  }
  const commonDir = realPath(resolve(gitDir, readSmall(join(gitDir, "commondir")).trim()));
  const linked = commonDir !== gitDir;
  const back = linked ? dirname(resolve(gitDir, readSmall(join(gitDir, "gitdir")).trim())) : workTreeOf(gitDir);
  const pointsBack = back === undefined ? !pointer : realPath(back) === top;
  if (pointsBack && (!linked || dirname(gitDir) === join(commonDir, "worktrees"))) return { top, gitDir, commonDir };
  const wayOut = linked ? "run `git worktree repair`" : "set its core.worktree to this folder";
  throw new Unusable(`the git folder ${quote(gitDir)} does not name ${quote(top)} as its work tree: ${wayOut}`);
}

/** The repository whose top is `folder`, or with `around` the nearest one. Undefined also when it cannot be believed. */
export function locateIfUsable(folder: string, around = false): Location | undefined {
  try {
    const top = around ? findTop(folder) : existsSync(join(folder, ".git")) && folder;
    return top ? locate(top) : undefined;
  } catch (error) {
    return debugFailure("finding a repository")(error);
  }
}

function gitDirsIn(folder: string): string[] {
  return foldersIn(folder).flatMap((path) =>
    existsSync(join(path, "HEAD")) ? [path, ...gitDirsIn(join(path, "modules"))] : gitDirsIn(path),
  );
}

/** The submodules that are checked out, parents first. `id` is the path from the main git folder to the submodule's. */
export const submodulesOf = ({ gitDir: main }: Location): (Location & { id: string })[] =>
  gitDirsIn(join(main, "modules")).flatMap((gitDir) => {
    const top = workTreeOf(gitDir);
    return top ? [{ top, gitDir, commonDir: gitDir, id: relative(main, gitDir) }] : [];
  });

/** A repository's folder of objects, and then those that it borrows from. */
export function objectFolders(objects: string, found: string[] = []): string[] {
  if (found.includes(realPath(objects)) || !existsSync(objects)) return found;
  found.push(realPath(objects));
  for (const line of readSmall(join(objects, "info/alternates")).split("\n")) {
    if (line && !line.startsWith("#")) objectFolders(resolve(objects, line), found);
  }
  return found;
}
