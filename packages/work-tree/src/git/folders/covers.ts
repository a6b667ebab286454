import { dirname, join, relative } from "node:path";
import { debugFailure, quote } from "@postern/protocol";
import { isWithin, realPath } from "@postern/system";
import { GitFiles } from "../git-files.ts";
import { formatConfig, parseConfig } from "../repository/config-file.ts";
import { type Location, look } from "../repository/locate.ts";
import { codeInWorkTree } from "../repository/work-tree-code.ts";
import type { Pair } from "../sync/pair.ts";
import { digest, readSmall } from "../trusted-files.ts";
import { type GitContext, type Places, storeOf } from "./places.ts";

const NEEDED_TO_READ = /^(core\.(repositoryformatversion|bare|worktree|filemode|ignorecase|symlinks)|extensions\.\w+)$/;

/** A mount over a path in the work tree. */
export interface Cover {
  /** From the work tree's top. */
  path: string;
  /** What a sandbox finds there instead. With none it finds the path itself. */
  source?: string;
  writable?: boolean;
  /** The user's git folder is beneath it, so a sandbox must not go on without it. */
  vital?: boolean;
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

/** Keeps what the user's git would run from the work tree out of a sandbox's reach. */
export function codeCovers({ workspace, owner }: GitContext, places: Location[], copies?: Places): Cover[] {
  const tree = new GitFiles(workspace, owner);
  return places
    .flatMap((place) => codeInWorkTree(workspace, place))
    .flatMap(({ path: whole, kind }): Cover | [] => {
      const path = relative(workspace, whole);
      // What cannot be covered is named at the end of a run, if it has changed.
      if (realPath(whole) !== whole || (kind === "called" && look(join(dirname(whole), "_")))) return [];
      try {
        // Only what exists can be mounted over.
        if (!look(whole) && kind === "hooks") tree.makeFolder(path);
        if (!look(whole) && kind === "config") tree.write(path, { bytes: "" });
      } catch (error) {
        return debugFailure("making a place for a mount")(error) ?? [];
      }
      if (!copies || kind !== "hooks" || !tree.stat(join(path, ".gitignore"))) return { path };
      // An installer such as husky generates this folder, and writes it anew at each `npm install`.
      const copy = join("hooks", digest(path));
      if (!copies.files.stat(copy)) {
        copies.files.makeFolder(copy);
        for (const file of tree.files(path)) {
          copies.files.write(join(copy, relative(path, file)), tree.read(file) ?? { bytes: "" });
        }
      }
      return { path, source: join(copies.path, copy), writable: true };
    });
}

/** A submodule whose git folder lies in its own work tree has no place under the private folder. */
export function embeddedSubmodules({ repository: { top }, workspace }: Pair, context: GitContext): Cover[] {
  const tree = new GitFiles(workspace);
  const listed = isWithin(workspace, top)
    ? tree.text(relative(workspace, join(top, ".gitmodules")))
    : readSmall(join(top, ".gitmodules"));
  return parseConfig(listed ?? "").flatMap(([name, value]) => {
    const gitDir = join(top, value, ".git");
    const path = relative(workspace, gitDir);
    if (!name.endsWith(".path") || !isWithin(workspace, gitDir) || path === ".git" || !tree.stat(path)?.isDirectory())
      return [];
    context.notice(
      `the submodule ${quote(value)} is read-only for git in sandboxes: run \`git submodule absorbgitdirs\``,
    );
    return [{ path, vital: true }, configCover(context, gitDir)].flat();
  });
}
