import { existsSync } from "node:fs";
import { isAbsolute, normalize } from "node:path";
import { PosternError, quote } from "@postern/protocol";
import { isWithin, realPath } from "./paths.ts";
import { checkApart, type Places } from "./places.ts";
import { checkWorkspace } from "./profile-workspace.ts";
import { checkTarget, resolveWorkPath } from "./sandbox-paths.ts";
import { DEFAULT_IMAGE, DEFAULT_LIMITS, type Limits, type Mount, type SandboxLimits, type Settings } from "./schema.ts";

/** Everything about a sandbox that the host decides. */
export interface Profile {
  /** Empty for the top level of the settings. */
  name: string;
  image: string;
  limits: SandboxLimits;
  mounts: Mount[];
  hide: string[];
  /** Names that mean the sandbox itself, in lower case. */
  hosts: string[];
  env: Record<string, string>;
  /** Its own work tree; null for an empty one, and absent for the host's. */
  workspace: string | null | undefined;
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

function checkHidden(path: string): string {
  const plain = normalize(path).replace(/\/$/, "");
  if (isAbsolute(path) || plain === "." || plain.split("/").includes("..")) {
    throw new PosternError(
      "invalid_config",
      `hide: ${quote(path)} must be a path or a glob inside the work tree, such as .env or '*.pem'`,
    );
  }
  return plain;
}

/** The profiles by name, each laid over the top level, which is under "". */
export function resolveProfiles(settings: Settings, places: Partial<Places>): Map<string, Profile> {
  const nothing: Settings["profiles"][string] = { mounts: [], hide: [], hosts: [], env: {}, limits: {} };
  const entries = [["", nothing] as const, ...Object.entries(settings.profiles)];
  return new Map(
    entries.map(([name, own]) => {
      const workspace = own.workspace && checkWorkspace(name, own.workspace, settings, places);
      const tree = workspace === undefined ? places.workspace : workspace;
      const workPath = resolveWorkPath(settings.workPath, tree);
      const profile: Profile = {
        name,
        image: own.image ?? settings.image ?? DEFAULT_IMAGE,
        limits: { ...limitsOf(settings), ...own.limits },
        mounts: [...settings.mounts, ...own.mounts].map((m) => checkMount(m, workPath, settings, places)),
        hide: [...new Set([...settings.hide, ...own.hide].map(checkHidden))],
        hosts: [...new Set([...settings.hosts, ...own.hosts].map((host) => host.toLowerCase()))],
        env: { ...settings.env, ...own.env },
        workspace,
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

export function pickProfile(profiles: Map<string, Profile>, name = ""): Profile {
  const profile = profiles.get(name);
  if (profile) return profile;
  const offered = [...profiles.keys()].filter(Boolean).join(", ");
  const wayOut = offered ? `use ${offered}` : "the host has none, so leave it out";
  throw new PosternError("denied", `profile ${quote(name)} is not one of the host's: ${wayOut}`);
}
