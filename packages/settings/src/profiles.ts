import { existsSync, statSync } from "node:fs";
import { isAbsolute, normalize, relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { PosternError, quote } from "@postern/protocol";
import { isWithin, realPath } from "@postern/system";
import { checkHidden, checkShown, hidePredicate } from "./hide.ts";
import { DEFAULT_LIMITS, type Limits, type SandboxLimits } from "./limits.ts";
import { checkApart, ownerOf, type Places } from "./places.ts";
import { checkTarget, resolveWorkPath } from "./sandbox-paths.ts";
import { defaultsOf, type Settings } from "./schema.ts";
import { resolveServices, type Service } from "./services.ts";
import { ROWS } from "./table.ts";
import type { Mount } from "./types.ts";

export const DEFAULT_IMAGE = "postern-harness";

/** Everything about a sandbox that the host decides. */
export interface Profile {
  /** Empty for the top level of the settings. */
  name: string;
  image: string;
  limits: SandboxLimits;
  mounts: Mount[];
  hide: string[];
  /** What is let in although it holds secrets: paths and globs as in `hide`, and the names of variables. */
  show: string[];
  /** Folders of the work tree, from its top, that are mounted live. */
  share: string[];
  /** Names that mean the sandbox itself, in lower case. Each service's is one. */
  hosts: string[];
  services: Service[];
  env: Record<string, string>;
  /** Its own work tree; null for an empty one, and absent for the host's. */
  workspace: string | null | undefined;
  /** The real path of the work tree that it has, its own or the host's. */
  tree: string | undefined;
  /** Where its sandboxes have the work tree, beside `/work`. */
  workPath: string;
  readOnlyWorkspace: boolean;
  temporaryHome: boolean;
  runtime: string | undefined;
  /** It has an `allow`, which the proxy reads. */
  hasOwnRules: boolean;
}

export const limitsOf = ({ runner, limits }: Settings): Limits => ({
  ...DEFAULT_LIMITS,
  // A pod cannot carry a process limit, so none is promised.
  ...(runner === "kubernetes" && { processes: 0 }),
  ...limits,
});

function checkMount(mount: Mount, workPath: string, settings: Settings, places: Partial<Places>): Mount {
  const { configFile } = settings;
  const all = [settings, ...Object.values(settings.profiles)].flatMap(({ mounts }) => mounts);
  const refuse = (fault: string) => new PosternError("invalid_config", `mounts: ${quote(mount.source)} ${fault}`);
  if (!existsSync(mount.source)) throw refuse("does not exist: create it, or remove the mount");
  const source = realPath(mount.source);
  const writable = all.filter((other) => !other.readOnly && realPath(other.source) !== source);
  for (const other of writable)
    checkApart([
      ["mount", mount.source],
      ["writable mount", other.source],
    ]);
  checkApart([["mount", mount.source], ...Object.entries(places)]);
  if (!mount.readOnly && configFile && isWithin(source, realPath(configFile))) {
    throw refuse("is writable and holds the config file: move one of them");
  }
  return { ...mount, source, target: checkTarget(mount.target, workPath, refuse) };
}

/** The real path of a profile's own work tree; undefined when that is the host's. Throws `invalid_config`. */
function checkWorkspace(profile: string, path: string, settings: Settings, places: Partial<Places>) {
  const name = `profiles.${profile}.workspace`;
  const refuse = (fault: string) => new PosternError("invalid_config", `${name} ${quote(path)} ${fault}`);
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw refuse("is not a folder: create it first");
  const real = realPath(path);
  if (real === places.workspace) return undefined;
  const { uid } = ownerOf(places.workspace ?? real);
  if (ownerOf(real).uid !== uid) throw refuse(`must belong to user ${uid}, like the main work tree: chown it`);

  const profiles = Object.values(settings.profiles);
  const mounts = [settings, ...profiles].flatMap(({ mounts }) => mounts.map(({ source }) => source));
  const trees = profiles.flatMap(({ workspace }) => (workspace && realPath(workspace) !== real ? workspace : []));
  const others = [...mounts.map((one) => ["mount", one]), ...trees.map((one) => ["another profile's workspace", one])];
  for (const other of [...Object.entries(places), ...others]) checkApart([[name, path], other as [string, string]]);
  return real;
}

function checkShared(text: string): string {
  const path = normalize(text).replace(/\/$/, "");
  if (!isAbsolute(path) && !path.split("/").some((name) => /^(\.\.?|\.git|)$/i.test(name))) return path;
  const wayOut = 'name a folder inside it, such as data, or set "workTree": "shared" for all of it';
  throw new PosternError(
    "invalid_config",
    `share: ${quote(text)} is no folder beneath the work tree's top, or is git's: ${wayOut}`,
  );
}

/** Without repeats. The last of each stays, since in `hide` a later entry outranks an earlier one. */
const lastOfEach = <Entry>(entries: Entry[]): Entry[] =>
  entries.filter((entry, at) => !entries.slice(at + 1).some((later) => isDeepStrictEqual(entry, later)));

/** The profiles by name, each laid over the top level, which is under "". */
export function resolveProfiles(settings: Settings, places: Partial<Places>): Map<string, Profile> {
  const nothing = defaultsOf(ROWS.filter(([, { config }]) => config === "profile")) as Settings["profiles"][string];
  const entries = [["", nothing] as const, ...Object.entries(settings.profiles)];
  return new Map(
    entries.map(([name, own]) => {
      const workspace = own.workspace && checkWorkspace(name, own.workspace, settings, places);
      const tree = workspace === undefined ? places.workspace : (workspace ?? undefined);
      const workPath = resolveWorkPath(settings.workPath, tree);
      const services = resolveServices({ ...settings.services, ...own.services }, settings.runner);
      const hosts = [...settings.hosts, ...own.hosts, ...services.map((service) => service.name)];
      const profile: Profile = {
        name,
        image: own.image ?? settings.image ?? DEFAULT_IMAGE,
        limits: { ...limitsOf(settings), ...own.limits },
        mounts: lastOfEach([...settings.mounts, ...own.mounts]).map((m) => checkMount(m, workPath, settings, places)),
        hide: lastOfEach([...settings.hide, ...own.hide].map(checkHidden)),
        show: lastOfEach([...settings.show, ...own.show].map(checkShown)),
        share: [...new Set([...settings.share, ...own.share].map(checkShared))],
        hosts: [...new Set(hosts.map((host) => host.toLowerCase()))],
        services,
        env: { ...settings.env, ...own.env },
        workspace,
        tree,
        workPath,
        temporaryHome: own.temporaryHome ?? settings.temporaryHome ?? false,
        readOnlyWorkspace: own.readOnlyWorkspace ?? settings.readOnlyWorkspace ?? false,
        runtime: own.runtime ?? settings.runtime,
        hasOwnRules: Boolean(own.allow?.length),
      };
      return [name, profile];
    }),
  );
}

/** Throws `denied` for a real path of the host's that the profile hides, in any spelling. It reads no disk. */
export function checkNotHidden({ tree, hide }: Profile, given: string): void {
  const path = normalize(given);
  if (tree === undefined || !isWithin(tree, path)) return;
  const spellings = [String, (text: string) => text.normalize().toLowerCase()];
  if (!spellings.some((spelt) => hidePredicate(hide.map(spelt))(spelt(relative(tree, path))))) return;
  throw new PosternError("denied", `hide covers ${quote(path)}: to let it in, copy it to a place that is not hidden`);
}

export function pickProfile(profiles: Map<string, Profile>, name = ""): Profile {
  const profile = profiles.get(name);
  if (profile) return profile;
  const offered = [...profiles.keys()].filter(Boolean).join(", ");
  const wayOut = offered ? `use ${offered}` : "the host has none, so leave it out";
  throw new PosternError("denied", `profile ${quote(name)} is not one of the host's: ${wayOut}`);
}
