import { join, relative } from "node:path";
import { GitFiles } from "../git-files.ts";
import { formatConfig, parseConfig } from "../repository/config-file.ts";
import { digest } from "../trusted-files.ts";
import { type GitContext, storeOf } from "./places.ts";

const NEEDED_TO_READ = /^(core\.(repositoryformatversion|bare|worktree|filemode|ignorecase|symlinks)|extensions\.\w+)$/;

/** A mount at a path in the work tree. */
export interface Cover {
  /** From the work tree's top. */
  path: string;
  /** What a sandbox finds there instead. With none it finds the path itself. */
  source?: string;
  writable?: boolean;
}

/** Leaves a file that is right alone, since a running sandbox may have it mounted. */
export function provide(folder: GitFiles, path: string, bytes: string): void {
  if (folder.text(path) !== bytes) folder.write(path, { bytes });
}

/** For a git folder that a sandbox can read: a config in place of its own, which may hold credentials. */
export function configCover({ workspace, root, owner }: GitContext, gitDir: string): Cover | [] {
  const path = relative(workspace, join(gitDir, "config"));
  const text = new GitFiles(workspace).text(path);
  if (text === undefined) return [];
  const [store, copy] = [storeOf(root, workspace), `config-${digest(path)}`];
  const settings = parseConfig(text).filter(([name]) => NEEDED_TO_READ.test(name));
  provide(new GitFiles(store, owner), copy, formatConfig(settings));
  return { path, source: join(store, copy) };
}
