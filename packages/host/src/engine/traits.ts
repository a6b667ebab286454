import { release } from "node:os";
import { HAS_PROC } from "@postern/system";

/** What an engine says of itself. */
export interface EngineInfo {
  ServerVersion: string;
  Architecture: string;
  KernelVersion: string;
  OperatingSystem?: string;
  DockerRootDir?: string;
  CgroupVersion?: string;
  DefaultRuntime?: string;
  NCPU: number;
  MemoryLimit: boolean;
  PidsLimit: boolean;
  CpuCfsQuota: boolean;
  SecurityOptions?: string[];
  Runtimes?: Record<string, unknown>;
  /** Podman 4 says so here, and not among its security options. */
  Rootless?: boolean;
  /** Only Podman has this. */
  BuildahVersion?: string;
}

/** Node's name for an architecture. Docker has the kernel's for itself, and Go's for images. */
export const architectureOf = (name: string): string =>
  ({ x86_64: "x64", amd64: "x64", aarch64: "arm64" })[name] ?? name;

/** What sets an engine apart, as far as Postern must act on it. */
export interface EngineTraits {
  podman: boolean;
  rootless: boolean;
  selinux: boolean;
  /** Docker's `userns-remap`. */
  remapped: boolean;
  snap: boolean;
  /** It is in a virtual machine, which has this machine's folders through a share, and none of its sockets. */
  virtual: boolean;
  /** Its containers see what this process owns as root's. */
  ownerIsRoot: boolean;
  /** Its containers must be told to keep this user's number. */
  keepId: boolean;
}

/** Where the watcher runs. */
export interface Vantage {
  /** Absent where that is not Linux. */
  kernel: string | undefined;
  /** In one of this engine's containers, which may have a user namespace of its own. */
  container?: { ownUsers: boolean } | undefined;
}

export const ownKernel = (): string | undefined => (HAS_PROC ? release() : undefined);

export function traitsOf(info: EngineInfo, { kernel, container }: Vantage): EngineTraits {
  const has = (name: string) =>
    info.SecurityOptions?.some((option) => option.split(",")[0] === `name=${name}`) ?? false;
  const podman = info.BuildahVersion !== undefined;
  const rootless = has("rootless") || info.Rootless === true;
  const desktop = /Docker Desktop/.test(info.OperatingSystem ?? "");
  const otherKernel = kernel !== info.KernelVersion;
  // Under WSL 2, Docker Desktop has the same kernel, and another network.
  const virtual = !container && (otherKernel || desktop);
  // In a container, owners have the numbers that they will have in its siblings.
  const mapsOwner = rootless && (container?.ownUsers ?? true);
  return {
    podman,
    rootless,
    selinux: has("selinux"),
    remapped: has("userns"),
    snap: info.DockerRootDir?.startsWith("/var/snap/docker/") ?? false,
    virtual,
    ownerIsRoot: (mapsOwner && !podman) || (virtual && desktop && otherKernel && kernel !== undefined),
    keepId: mapsOwner && podman,
  };
}

/** An OCI runtime such as gVisor or Kata gives a container a kernel of its own. */
export const hasOwnKernel = (runtime = "runc"): boolean => !/(^|\W)(runc|crun|youki|nvidia)(\W|$)/.test(runtime);

export function describeEngine(info: EngineInfo, traits: EngineTraits): string {
  return [
    `${traits.podman ? "Podman" : "Docker"} ${info.ServerVersion}`,
    traits.rootless ? "rootless" : "rootful",
    info.CgroupVersion && `cgroup v${info.CgroupVersion}`,
    traits.selinux && "with SELinux",
    traits.snap && "from Snap",
    traits.virtual && "in a virtual machine",
  ]
    .filter(Boolean)
    .join(", ");
}

const NOT_THERE = /does not exist|no such file|mounts denied|not shared/i;

/** Adds the cause and the way out to what an engine said of a failed start, where its traits explain that. */
export function withAdvice(message: string, { snap, virtual }: EngineTraits): string {
  if (snap && /not permitted/i.test(message)) {
    return `${message}; Snap's Docker refuses no-new-privileges, and Postern starts nothing without it: install Docker from your distribution's packages`;
  }
  if (virtual && NOT_THERE.test(message)) {
    return `${message}; the engine is in a virtual machine: have it share that folder, writable and at the same path`;
  }
  return message;
}
