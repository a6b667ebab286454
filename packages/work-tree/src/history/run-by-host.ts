import { debugFailure } from "@postern/protocol";
import { hasRunUnaskedName } from "../copies/holds.ts";
import { type TreePath, textOf } from "../files/tree-path.ts";
import type { Change } from "./change-log.ts";
import type { ReadBytes } from "./patch.ts";

/** Beside what is run unasked, and so is held: the files that a build, a package manager or CI acts on. */
const RUN_BY_HOST = [
  /(^|\/)((gnu)?makefile|[^/]+\.mk|\.?justfile|taskfile\.ya?ml|rakefile|gemfile|vagrantfile|cmakelists\.txt)$/,
  /(^|\/)(flake\.nix|shell\.nix|\.npmrc|\.yarnrc(\.yml)?|\.pnpmfile\.cjs)$/,
  /(^|\/)(setup\.py|conftest\.py|noxfile\.py|tox\.ini|pyproject\.toml|build\.rs|\.cargo\/config(\.toml)?)$/,
  /(^|\/)(gradlew|mvnw|(build|settings)\.gradle(\.kts)?|pom\.xml|(docker-)?compose(\.[^/]+)?\.ya?ml)$/,
  /(^|\/)(\.gitlab-ci\.yml|jenkinsfile|azure-pipelines\.yml|bitbucket-pipelines\.yml|\.travis\.yml)$/,
  /(^|\/)(\.github\/(workflows|actions)|\.circleci|\.buildkite)(\/|$)/,
  /(^|\/)(\.gitattributes|\.gitmodules|\.git)$/,
];

const MOST_MANIFEST_BYTES = 1024 * 1024;

/** Undefined if they cannot be told. */
function scriptsOf(read: ReadBytes, path: TreePath, entry: Change["after"]): string | undefined {
  if (!entry) return "{}";
  if (entry.kind !== "file" || !entry.id || entry.size > MOST_MANIFEST_BYTES) return undefined;
  try {
    return JSON.stringify(JSON.parse(new TextDecoder().decode(read(path, entry))).scripts ?? {});
  } catch (error) {
    return debugFailure("reading the scripts of a package.json")(error);
  }
}

/** Whether the change adds or alters something that the host is likely to run. In package.json, only scripts count. */
export function isRunByHost(read: ReadBytes, { path, before, after }: Change): boolean {
  if (!after || (after.kind === "folder" && !after.leftOut)) return false;
  if (hasRunUnaskedName(path)) return true;
  // A share may ignore letter case.
  const name = textOf(path).toLowerCase();
  if (!/(^|\/)package\.json$/.test(name)) return RUN_BY_HOST.some((pattern) => pattern.test(name));
  const scripts = scriptsOf(read, path, after);
  return scripts === undefined || scripts !== scriptsOf(read, path, before);
}
