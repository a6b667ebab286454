import { join } from "node:path";
import { EGRESS_DIR, HOME_DIR, layVariables, type Variables, WORK_DIR } from "@postern/protocol";
import { type Mount, type Owner, type Profile, pathInTree, type SandboxLimits, type Service } from "@postern/settings";
import { isWithin } from "@postern/system";
import type { WorkTreeView } from "@postern/work-tree";

/** All that a request chooses about its sandbox. Spares are kept by kind. */
export interface SandboxKind {
  profile: Profile;
  /** The request's `home` field; null for a temporary one. */
  home: string | null;
  /** Work in a private checkout of this branch. */
  branch?: string;
  /** It may outlive its watcher. */
  durable?: true;
}

/** Everything about one sandbox. A runner only translates it. Paths on the host are as the watcher sees them. */
export interface SandboxSpec {
  /** The profile's name, for the settings that only one runner has. */
  profile: string;
  image: string;
  user: Owner;
  limits: SandboxLimits;
  runtime: string | undefined;
  /** All that it sees of the host, beside the guest's runtime and the proxy's socket. Parents come first. */
  mounts: Mount[];
  /** Laid over the image's variables, for commands that inherit. */
  env: Record<string, string>;
  /** The user's locale, time zone, editor and pager, beneath `env`. */
  preferences: Variables;
  /** Names that mean the sandbox itself. */
  hosts: string[];
  /** Absent in the record of a durable sandbox, whose services run already. */
  services?: Service[] | undefined;
  umask: number;
  /** The folder that holds the proxy's socket. */
  egress: string | undefined;
  durable?: true;
}

export interface SystemFiles {
  folder: string;
  /** By the name of a profile. */
  mounts: Map<string, Mount[]>;
}

/** What the host looks up on disk before a sandbox can be specified. */
export interface HostFacts {
  user: Owner;
  workspace: string;
  homeFolder: string;
  egress: string | undefined;
  /** What a sandbox has in place of a mailbox that holds the proxy's socket. */
  proxyLinkFolder?: string | undefined;
  /** Absent when the runner can mount nothing. */
  systemFiles: SystemFiles | undefined;
  preferences: Variables;
  umask: number;
  git?: WorkTreeView | undefined;
  /** Postern's own variables for commands, such as git's. */
  variables: Record<string, string>;
}

/** Holds the host's label, on each container and pod. */
export const OWNER_LABEL = "postern.owner";
/** Lets the guest serve DNS, and listen for an allowed name on ports such as 443, with no capability. */
export const SYSCTLS = { "net.ipv4.ip_unprivileged_port_start": "0" };

const isCovered = (mounts: Mount[], path: string): boolean => mounts.some(({ target }) => isWithin(target, path));

/** The writable folders in memory, beside `/dev/shm`. */
export const scratchFolders = (mounts: Mount[]): string[] => [
  "/tmp",
  ...(isCovered(mounts, "/var/tmp") ? [] : ["/var/tmp"]),
];

function workTreeMounts(profile: Profile, { workspace, git }: HostFacts): Mount[] {
  const tree = git?.tree ?? workspace;
  // The root is read-only and can hold no link, so each name of the work tree is a mount, with all that lies on it.
  const tops = [...new Set([WORK_DIR, profile.workPath, git?.alias ?? WORK_DIR])];
  const trees = tops.flatMap((top) => [
    { source: tree, target: top, readOnly: false },
    ...(git?.covers ?? []).map(({ path, source = join(tree, path), writable }) => ({
      source,
      target: join(top, path),
      readOnly: !writable,
    })),
  ]);
  const own = profile.mounts.flatMap((mount) => {
    const path = pathInTree(mount.target);
    return path === undefined ? mount : tops.map((top) => ({ ...mount, target: join(top, path) }));
  });
  const restricted = (mount: Mount) => ({ ...mount, readOnly: mount.readOnly || profile.readOnlyWorkspace });
  return [...[...(git?.mounts ?? []), ...trees].map(restricted), ...own];
}

/** All that a sandbox mounts. A profile's own mount of a system file, or of a folder above it, takes its place. */
const mountsFor = (profile: Profile, facts: HostFacts): Mount[] => [
  ...(facts.systemFiles?.mounts.get(profile.name) ?? []).filter(({ target }) => !isCovered(profile.mounts, target)),
  { source: facts.homeFolder, target: HOME_DIR, readOnly: false },
  ...(facts.proxyLinkFolder ? [{ source: facts.proxyLinkFolder, target: EGRESS_DIR, readOnly: true }] : []),
  ...workTreeMounts(profile, facts),
];

export function specify({ profile, durable }: SandboxKind, facts: HostFacts): SandboxSpec {
  const { name, image, limits, runtime, hosts, services } = profile;
  const { user, egress, preferences, umask } = facts;
  return {
    profile: name,
    image,
    user,
    limits,
    runtime,
    mounts: mountsFor(profile, facts),
    env: layVariables(facts.variables, profile.env),
    preferences,
    hosts,
    services,
    umask,
    egress,
    ...(durable && { durable }),
  };
}

/** The host's folder that a sandbox has at `target`. */
export const sourceOf = ({ mounts }: SandboxSpec, target: typeof WORK_DIR | typeof HOME_DIR): string =>
  mounts.find((mount) => mount.target === target)?.source as string;
