import { PosternError, quote } from "@postern/protocol";
import type { Mount, Owner, Profile, Settings } from "@postern/settings";
import type Docker from "dockerode";
import type { EngineInfo, EngineTraits } from "./traits.ts";

/** How this engine must be asked for a locked-down container. */
export interface Confinement {
  /** Whom a container must run as, to write files as this owner. */
  userFor(owner: Owner): Owner;
  hostConfig(binds: Mount[]): Docker.HostConfig;
}

const refuse = (message: string) => new PosternError("invalid_config", message);

/** Refuses a profile that the engine would accept and then enforce only in part. */
export function checkEnforceable({ limits, runtime }: Profile, info: EngineInfo, traits: EngineTraits): void {
  const needsV2 = traits.rootless && info.CgroupVersion === "1";
  const supported = { memoryBytes: info.MemoryLimit, cpus: info.CpuCfsQuota, processes: info.PidsLimit };
  for (const name of ["memoryBytes", "cpus", "processes"] as const) {
    // Podman's answers about control groups are unreliable. But for that one case, it fails to start what it cannot limit.
    if (limits[name] === 0 || (!needsV2 && (traits.podman || supported[name]))) continue;
    const wayOut = needsV2 ? "a rootless one needs cgroup v2" : "give it that control group";
    throw refuse(`this engine cannot enforce limits.${name}: ${wayOut}, or set the limit to 0`);
  }
  if (runtime && info.Runtimes && !(runtime in info.Runtimes)) {
    throw refuse(`runtime ${quote(runtime)} is not one of the engine's: use ${Object.keys(info.Runtimes).join(", ")}`);
  }
}

function asText({ source, target, readOnly }: Mount, relabel: boolean): string {
  if (`${source}${target}`.includes(":")) {
    const fault = relabel
      ? 'has a colon, which "selinux": "relabel" cannot express: rename it, or use "disable"'
      : "has both a comma and a colon, which Podman cannot mount: rename it";
    throw refuse(`${quote(source)} ${fault}`);
  }
  return `${source}:${target}:${readOnly ? "ro" : "rw"}${relabel ? ",z" : ""}`;
}

/** Mounts refuses a missing source, where Binds creates it. But only Binds can relabel, or give Podman a comma. */
function mounting(binds: Mount[], relabel: boolean, { podman }: EngineTraits): Docker.HostConfig {
  const needsText = ({ source, target }: Mount) => relabel || (podman && /[,"]/.test(source + target));
  const plain = binds.filter((bind) => !needsText(bind));
  return {
    Binds: binds.filter(needsText).map((bind) => asText(bind, relabel)),
    Mounts: plain.map((b) => ({ Type: "bind", Source: b.source, Target: b.target, ReadOnly: b.readOnly })),
  };
}

/** Docker takes `seccomp` as the profile's text, and Podman as the path of a file that holds it. */
export function confinementFor(traits: EngineTraits, selinux: Settings["selinux"], seccomp: string): Confinement {
  // A virtual machine's share has one label for all its files, which containers may use.
  if (traits.selinux && !traits.virtual && !selinux) {
    throw refuse(
      'this engine uses SELinux: set "selinux" to "relabel" (labels the mounted folders for containers) or "disable" (runs sandboxes unlabelled)',
    );
  }
  if (traits.remapped) {
    throw refuse("this engine has userns-remap, under which no sandbox can own the work tree: use a rootless engine");
  }
  return {
    userFor: (owner) => (traits.ownerIsRoot ? { uid: 0, gid: 0 } : owner),
    hostConfig: (binds) => ({
      AutoRemove: true,
      Init: true,
      ReadonlyRootfs: true,
      CapDrop: ["ALL"],
      LogConfig: { Type: "none", Config: {} },
      SecurityOpt: ["no-new-privileges", `seccomp=${seccomp}`, ...(selinux === "disable" ? ["label=disable"] : [])],
      ...(traits.keepId && { UsernsMode: "keep-id" }),
      ...mounting(binds, selinux === "relabel", traits),
    }),
  };
}
