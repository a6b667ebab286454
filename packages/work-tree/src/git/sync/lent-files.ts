import { readFileSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";
import { PNPM_STORE } from "../../copies/policy-rules.ts";
import { asText } from "../git.ts";
import type { FileBytes } from "../git-files.ts";
import {
  formatConfig,
  isOn,
  parseConfig,
  resolveSetting,
  type Setting,
  userConfigFolder,
  valueIn,
} from "../repository/config-file.ts";
import { isShared, mergeConfig, NO_ONE } from "../repository/shared-config.ts";
import { isSubmodule } from "../repository/survey.ts";
import { placeInWorkTree } from "../repository/work-tree-code.ts";
import { digest, entriesOf, foldersBeneath, readSmall, statOf } from "../trusted-files.ts";
import { explainHooks } from "./explained-hooks.ts";
import type { Agreed, Pair } from "./pair.ts";

export const ALTERNATES = "objects/info/alternates";
const MAX_HOOK_BYTES = 64 * 1024 * 1024;

/** A path as a pattern of `.gitignore` that matches only it. */
const patternOf = (path: string): string => `/${path.replace(/[\\*?[ ]/g, "\\$&").replaceAll("\n", "?")}`;

export const sparsePatterns = (prefix: string, hidden: string[], own = "/*"): string =>
  asText([prefix ? `${patternOf(prefix)}/` : own, ...hidden.map((path) => `!${patternOf(path)}`)]);

function hooksFolder({ repository: { config, top, commonDir } }: Pair): string {
  const named = valueIn(config, "core.hookspath");
  return named === undefined ? join(commonDir, "hooks") : resolveSetting(top, named);
}

/** Such a file is never read for a sandbox, which could make it a link to any file of the host's. */
const inWorkTree = ({ workspace, repository }: Pair, path: string) => placeInWorkTree(workspace, repository, path);

const seenPath = ({ repository, seen }: Pair, path: string): string => join(seen.top, relative(repository.top, path));

function hookPaths(pair: Pair, folder = hooksFolder(pair)): string[] {
  if (inWorkTree(pair, folder)) return [];
  return entriesOf(folder).flatMap((entry) => {
    if (entry.name.endsWith(".sample") || entry.name === ".git") return [];
    return entry.isDirectory() ? hookPaths(pair, join(folder, entry.name)) : join(folder, entry.name);
  });
}

function ruleFiles(pair: Pair, setting: string, usual: string, own: string): string[] {
  const { config, top, commonDir } = pair.repository;
  const users = resolveSetting(top, valueIn(config, setting) ?? join(userConfigFolder(), usual));
  return [users, join(commonDir, own)].filter((path) => !inWorkTree(pair, path));
}

const excludeFiles = (pair: Pair) => ruleFiles(pair, "core.excludesfile", "ignore", "info/exclude");
const attributeFiles = (pair: Pair) => ruleFiles(pair, "core.attributesfile", "attributes", "info/attributes");

/** Where a new hook would appear. */
export const hookFolders = (pair: Pair): string[] =>
  inWorkTree(pair, hooksFolder(pair)) ? [] : foldersBeneath(hooksFolder(pair));

/** The user's files of which a private git folder has copies. */
export const lentSources = (pair: Pair): string[] => [
  ...hookPaths(pair),
  ...excludeFiles(pair),
  ...attributeFiles(pair),
  join(pair.repository.commonDir, "shallow"),
  join(pair.repository.gitDir, "info/sparse-checkout"),
];

function lentFiles(pair: Pair, agreed: Agreed, elsewhere: Set<string>): Map<string, FileBytes | { link: string }> {
  const { repository, seen, prefix, hidden, masked, checkout } = pair;
  const ownPatterns = !checkout && readSmall(join(repository.gitDir, "info/sparse-checkout"));
  const own = (isOn(repository.config, "core.sparsecheckout") && ownPatterns) || undefined;
  const texts: Record<string, string> = {
    [ALTERNATES]: asText([seen.objects]),
    shallow: readSmall(join(repository.commonDir, "shallow")),
    // What a sandbox makes in a hidden file's place is not added by accident, nor is a file with placeholders.
    "info/exclude": asText([
      ...excludeFiles(pair).map(readSmall),
      ...[...hidden, ...masked].map(patternOf),
      `/${PNPM_STORE}/`,
    ]),
    "info/attributes": asText(attributeFiles(pair).map(readSmall).filter(Boolean)),
    "info/sparse-checkout": agreed.sparse || own || prefix ? sparsePatterns(prefix, hidden, own) : "",
  };
  // With an entry for each other work tree, git refuses to check its branch out, as it does on the host.
  for (const branch of elsewhere) {
    const entry = { HEAD: `ref: ${branch}`, commondir: "../..", gitdir: "/on-the-host/.git", locked: "on the host" };
    for (const [name, text] of Object.entries(entry)) texts[`worktrees/host-${digest(branch)}/${name}`] = `${text}\n`;
  }
  const files = new Map<string, FileBytes | { link: string }>();
  for (const [path, bytes] of Object.entries(texts)) if (bytes) files.set(path, { bytes });
  for (const path of hookPaths(pair)) {
    const [name, real, stats] = [
      join("hooks", relative(hooksFolder(pair), path)),
      inWorkTree(pair, path),
      statOf(path),
    ];
    if (real) files.set(name, { link: seenPath(pair, real) });
    else if (stats?.isFile() && stats.size <= MAX_HOOK_BYTES) {
      const bytes = readFileSync(path);
      files.set(name, { bytes: pair.keeper?.tree.rules.secrets.maskHook(bytes) ?? bytes, mode: stats.mode & 0o755 });
    }
  }
  explainHooks(files);
  return files;
}

function lentConfig(pair: Pair, agreed: Agreed): Setting[] {
  const { repository, seen, prefix, checkout } = pair;
  const { config } = repository;
  const hooks = inWorkTree(pair, hooksFolder(pair));
  const named = valueIn(config, "core.hookspath");
  const sparse = agreed.sparse || prefix || (!checkout && isOn(config, "core.sparsecheckout"));
  const shared = config.filter(([name]) => isShared(name) && name !== "core.sparsecheckout");
  const own = {
    "core.repositoryformatversion": shared.some(([name]) => name.startsWith("extensions.")) ? "1" : "0",
    "core.bare": "false",
    "core.logallrefupdates": "true",
    // The host's cache names the host's path, and git would warn of that.
    "core.untrackedcache": "false",
    ...(isSubmodule(repository) && { "core.worktree": seen.top }),
    ...(hooks && {
      "core.hookspath": named && !isAbsolute(named) ? relative(repository.top, hooks) || "." : seenPath(pair, hooks),
    }),
    ...(sparse && {
      "core.sparsecheckout": "true",
      "core.sparsecheckoutcone": "false",
      "sparse.expectfilesoutsideofpatterns": "true",
    }),
  };
  return [...NO_ONE.filter(([name]) => valueIn(config, name) === undefined), ...shared, ...Object.entries(own)];
}

/**
 * Copies in the user's config, hooks and ignore rules where they have changed, and leaves the sandbox's own changes
 * otherwise. Returns false when the config was locked.
 */
export function lendFiles(pair: Pair, agreed: Agreed, elsewhere: Set<string>): boolean {
  const { inside } = pair;
  const digests: Agreed["files"] = {};
  for (const [path, file] of lentFiles(pair, agreed, elsewhere)) {
    digests[path] = "link" in file ? file.link : `${digest(file.bytes)} ${file.mode}`;
    if (digests[path] !== agreed.files[path]) inside.write(path, file);
  }
  for (const path of Object.keys(agreed.files)) {
    if (!digests[path]) inside.remove(/^worktrees\/[^/]+/.exec(path)?.[0] ?? path);
  }
  agreed.files = digests;

  const config = lentConfig(pair, agreed);
  if (JSON.stringify(config) === JSON.stringify(agreed.config)) return true;
  return inside.locked("config", () => {
    const own = parseConfig(inside.text("config") ?? "");
    inside.write("config", { bytes: formatConfig(mergeConfig(agreed.config, config, own)) });
    agreed.config = config;
    return true;
  });
}
