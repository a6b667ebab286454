import type { Stats } from "node:fs";

const MiB = 1024 * 1024;

/** What one snapshot may cost, whatever a sandbox has put in the tree. */
export const SNAPSHOT_LIMITS = {
  fileBytes: 128 * MiB,
  /** Read for small files, and as much again for large ones, so that a data set cannot crowd out the source. */
  newBytes: 1024 * MiB,
  smallFileBytes: MiB,
  /** Past this many names, folders that are new are left out. */
  names: 200_000,
  /** The size of a folder's own list of names. */
  folderBytes: 8 * MiB,
  pathBytes: 1024,
};

export type SnapshotLimits = typeof SNAPSHOT_LIMITS;

export const BULK = "dependencies or a cache";
const GIT_FOLDER = "a git folder";

const BULK_FOLDERS = new Set([
  ...["node_modules", "bower_components", ".pnpm-store", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache"],
  ...["__pycache__", ".venv", ".tox", ".mypy_cache", ".pytest_cache", ".ruff_cache"],
  ...[".cache", ".gradle", ".terraform"],
]);

/** A cache by the tagging convention, such as Cargo's `target`, or a Python environment. */
const MARKERS = ["CACHEDIR.TAG", "pyvenv.cfg"];

export const isGitName = (name: string): boolean => name.toLowerCase() === ".git";

export function reasonByName(name: string): string | undefined {
  if (isGitName(name)) return GIT_FOLDER;
  return BULK_FOLDERS.has(name) ? BULK : undefined;
}

export const isMarkedAsBulk = (stat: (name: string) => Stats | undefined): boolean =>
  MARKERS.some((name) => stat(name)?.isFile());

export const isLeftOutByRule = (reason: string): boolean => reason === BULK || reason === GIT_FOLDER;
