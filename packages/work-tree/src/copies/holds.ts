import { join, posix, relative } from "node:path";
import { isWithin, realPath } from "@postern/system";
import type { SideName } from "../files/agreed.ts";
import type { Entry } from "../files/entry.ts";
import { isGitName } from "../files/names.ts";
import type { Side } from "../files/side.ts";
import { childOf, folded, isUnder, nameOf, parentOf, type TreePath, textOf, toTreePath } from "../files/tree-path.ts";

/** What a shell, an editor, a git hook or an agent on the host acts on without being asked, by its name in any folder. */
const RUN_UNASKED = [
  /^(\.envrc(\..+)?|\.direnv|\.?mise(\.[\w.-]+)?\.toml|\.mise|\.rtx\.toml|\.autoenv(_leave)?\.zsh|\.rvmrc|\.gdbinit|\.lldbinit)$/,
  /^(\.vscode|\.idea|\.zed|\.fleet|\.helix|\.theia|\.run|.+\.(code-workspace|sublime-project)|\.devcontainer(\.json)?)$/,
  /^(\.exrc|\.l?vimrc|\.nvimrc|\.nvim\.lua|\.lazy\.lua|\.dir-locals(-2)?\.el)$/,
  /^(\.husky|\.githooks|\.pre-commit-config\.ya?ml|\.?lefthook(-local)?(\.(ya?ml|toml|json))?|\.lintstagedrc.*|lint-staged\.config\.\w+)$/,
  /^(\.huskyrc(\.\w+)?|husky\.config\.\w+|\.?simple-git-hooks\.\w+|\.overcommit\.yml|\.git-hooks|prek\.toml)$/,
  /^\.(amazonq|kiro|roo|kilocode|junie|amp|factory|goose|trae|crush\.json)$/,
  /^(\.mcp\.json|\.(claude|codex|gemini|qwen|cursor|opencode|windsurf|continue)|opencode\.jsonc?|\.aider\.conf\.yml)$/,
  // Other version control, whose folders name commands as git's does.
  /^\.(hg|jj|sl|svn)$/,
];
const RUN_UNASKED_PATH = /(^|\/)(\.github\/(hooks|copilot)|\.config\/mise|mise\/(config[\w.-]*\.toml|conf\.d))(\/|$)/;
/** Through these a git folder runs a program, or leads to another. */
const GIT_SETTINGS = ["config", "config.worktree", "commondir", "hooks"];

export const RUNS = "your machine would run or obey it";
export const LEADS_OUT = "it is a link that leads out of what a sandbox may change";

export const isRunUnaskedName = (name: string): boolean => RUN_UNASKED.some((pattern) => pattern.test(name));

export const hasRunUnaskedName = (path: TreePath): boolean =>
  folded(path).split("/").some(isRunUnaskedName) || RUN_UNASKED_PATH.test(folded(path));

/** `guarded` are folded paths, where `.` stands for the programs at the top. A link in place of a folder above one could lead it elsewhere. */
export function isGuarded(path: TreePath, after: Entry | undefined, guarded: string[]): boolean {
  const plain = folded(path);
  const isProgram = after?.kind === "link" || (after?.kind === "file" && (after.mode & 0o111) !== 0);
  if (isProgram && parentOf(path) === "" && guarded.includes(".")) return true;
  return guarded.some((place) => isUnder(place, plain) || (after?.kind === "link" && isUnder(plain, place)));
}

/** Whether the change gives a git folder of any name a config or a hook, or makes a git folder of one that has them. */
export function armsGitFolder(path: TreePath, after: Entry, { user, copy }: Record<SideName, Side>): boolean {
  const has = (side: Side, folder: TreePath, name: string) => side.find(childOf(folder, name)) !== undefined;
  const hasHead = (side: Side, folder: TreePath) => (side.find(childOf(folder, "HEAD"))?.kind ?? "folder") !== "folder";
  for (let inner = path; inner; inner = parentOf(inner)) {
    const [folder, name] = [parentOf(inner), folded(nameOf(inner))];
    if (GIT_SETTINGS.includes(name) && (hasHead(user, folder) || hasHead(copy, folder))) return true;
    const isHead = name === "head" && inner === path && after.kind !== "folder";
    if (isHead && !hasHead(user, folder) && GIT_SETTINGS.some((one) => has(user, folder, one))) return true;
  }
  return false;
}

/**
 * Where a link would lead in the user's folder, or undefined if that is outside it or cannot be told. A `..` after a
 * name is not trusted, since that name may become a link itself.
 */
export function placeOfTarget(workspace: string, path: TreePath, target: TreePath): TreePath | undefined {
  const top = `${toTreePath(workspace)}/`;
  if (target.startsWith(top)) return placeOfTarget(workspace, "", target.slice(top.length));
  if (target.startsWith("/") || /(^|\/)(?!\.\.?\/)[^/]+\/(.*\/)?\.\.(\/|$)/.test(target)) return undefined;
  const place = posix.join(parentOf(path), target);
  if (place.split("/").some((name) => name === ".." || isGitName(name))) return undefined;
  const real = realPath(join(workspace, textOf(place)));
  const inner = isWithin(workspace, real) ? toTreePath(relative(workspace, real)) : undefined;
  return inner?.split("/").some(isGitName) ? undefined : inner;
}
