import { type HOME_DIR, layVariables, type Variables, type WORK_DIR } from "@postern/protocol";
import type { Mount, Owner, Profile, SandboxLimits, Service } from "@postern/settings";
import type { HostFacts } from "./host-facts.ts";
import { mountsFor } from "./mounts.ts";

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

/** Lets the guest serve DNS, and listen for an allowed name on ports such as 443, with no capability. */
export const SYSCTLS = { "net.ipv4.ip_unprivileged_port_start": "0" };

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
