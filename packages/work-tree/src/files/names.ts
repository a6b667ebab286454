import { folded, type TreePath } from "./tree-path.ts";

/** What a package manager fills. */
const DEPENDENCIES =
  /(^|\/)(node_modules|bower_components|\.pnpm-store|\.?venv|site-packages|\.tox|\.nox|\.pixi|\.terraform|vendor\/bundle)(?=\/|$)/i;
/** Each side's tools write these at will, and can make them again. */
const CACHES =
  /(^|\/)(__pycache__|node_modules\/\.(tmp|astro|vitest)|\.(mypy|pytest|ruff)_cache|\.(parcel-)?cache|\.next|\.nuxt|\.svelte-kit|\.turbo|\.gradle|\.vite(-temp)?|\.ds_store|\.eslintcache|[^/]+\.tsbuildinfo)(\/|$)/;
/** What package managers note about an install. */
const BOOKKEEPING =
  /(^|\/)node_modules\/\.(package-lock\.json|modules\.yaml|yarn-[\w.]+|pnpm-workspace-state[\w.-]*|pnpm\/lock\.yaml)$/;
/** With the short name that a Windows disk also gives it. */
const GIT_NAME = /^(\.git|git~1)$/;

/** How editors and libraries name a file's backup, lock or draft. The group is the file's own name. */
const DRAFT_NAMES = [
  /^\.?(.+)\.(sw[a-px]|un~|kate-swp)$/,
  /^(.+?)(\.~\d+)?~$/,
  /^#(.+)#$/,
  /^\.#(.+)$/,
  /^\.~lock\.(.+)#$/,
  /^(.+)___jb_\w+___$/,
  /^\.?(.+?)(\.[\w-]*\d[\w-]*)?[.-](tmp|temp|vsctmp|crswap|bak|bck|orig|old|new|save|part|sb-)[\w.-]*$/,
  /^(.+)\.\d+$/,
  // rsync's, and those of mkstemp.
  /^\.(.+)\.\w{6}$/,
];
/** Drafts that say nothing of their file. */
const NAMELESS_DRAFT = /^(sed\w{6}|\.goutputstream-\w+|\.subl\w+\.tmp|\.?tmp[\w.-]{5,}|\.?[\w-]{8,}\.tmp|XX\w{6})$/;

export const isInDependencies = (path: TreePath): boolean => DEPENDENCIES.test(folded(path));

/** The outermost dependency folder that holds a path, or is it. */
export function dependencyFolderOf(path: TreePath): TreePath | undefined {
  const found = DEPENDENCIES.exec(path);
  return found ? path.slice(0, found.index + found[0].length) : undefined;
}

export function disposableKind(path: TreePath): "cache" | "bookkeeping" | undefined {
  if (CACHES.test(folded(path))) return "cache";
  return BOOKKEEPING.test(path) ? "bookkeeping" : undefined;
}

export const isGitName = (name: string): boolean => name.length >= 4 && GIT_NAME.test(folded(name));

/** The files that a file of this name could be a draft of. */
export const originalsOf = (name: string): string[] =>
  DRAFT_NAMES.flatMap((pattern) => {
    const original = pattern.exec(name)?.[1];
    return original ? [original, ...(name[0] === "." ? [`.${original}`] : [])] : [];
  });

export const isNamelessDraft = (name: string): boolean => NAMELESS_DRAFT.test(name);
