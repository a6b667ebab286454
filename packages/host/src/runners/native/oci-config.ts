import { DEFAULT_PATH } from "@postern/protocol";
import type { Owner } from "@postern/settings";
import { seccompProfile } from "../../engine/seccomp.ts";
import type { TypedMount } from "../../images/roots.ts";
import { type SandboxSpec, SYSCTLS, scratchFolders } from "../../policy/specification.ts";
import { HOSTNAME, scratchOptions } from "../../runtime/container.ts";
import { GUEST_COMMAND, INIT_COMMAND } from "../../runtime/runtime.ts";
import { type Cgroups, cgroupConfig } from "./cgroups.ts";

const namesIn = (folder: string, names: string) => names.split(" ").map((name) => `${folder}/${name}`);

// What the kernel shows of the whole machine, and would let its root change. Engines close the same.
const MASKED = [
  ...namesIn("/proc", "acpi asound interrupts kcore keys latency_stats sched_debug scsi timer_list timer_stats"),
  ...namesIn("/sys", "firmware devices/virtual/powercap"),
];
const READ_ONLY = namesIn("/proc", "bus fs irq sys sysrq-trigger");
const NAMESPACES = ["pid", "network", "ipc", "uts", "mount", "cgroup"];
const INERT = ["nosuid", "noexec", "nodev"];

const filesystem = (type: string, destination: string, options: string[]) => ({
  type,
  source: type,
  destination,
  options,
});

const bind = ({ source, target, readOnly, isFolder }: TypedMount) => ({
  type: "bind",
  source,
  destination: target,
  // "rro" also reaches what is mounted beneath a folder. crun 1.8 fails on it for a file.
  options: ["rbind", "rprivate", "nosuid", "nodev", readOnly ? "ro" : "rw", ...(readOnly && isFolder ? ["rro"] : [])],
});

export interface Container {
  id: string;
  rootfs: string;
  /** All that it mounts from the host. */
  mounts: TypedMount[];
  /** The root's PATH. */
  path: string | undefined;
  /** The ordinary user who starts it, and whom its user stands for. Absent for root. */
  starter: Owner | undefined;
  /** Absent when no sandbox has a limit, unless root can make control groups. */
  cgroups: Cgroups | undefined;
}

/** A specification in an OCI runtime's terms. */
export function ociConfig(spec: SandboxSpec, { id, rootfs, mounts, path = DEFAULT_PATH, starter, cgroups }: Container) {
  const depth = ({ destination }: { destination: string }) => destination.split("/").length;
  const mapping = (name: keyof Owner) => [{ containerID: spec.user[name], hostID: starter?.[name], size: 1 }];
  return {
    ociVersion: "1.0.2",
    hostname: HOSTNAME,
    root: { path: rootfs, readonly: true },
    process: {
      args: [...INIT_COMMAND, ...GUEST_COMMAND],
      env: [`PATH=${path}`, `HOSTNAME=${HOSTNAME}`],
      cwd: "/",
      user: spec.user,
      capabilities: { bounding: [], effective: [], permitted: [], inheritable: [], ambient: [] },
      noNewPrivileges: true,
      // A login may be allowed real-time priority, which no limit on processor time holds back.
      rlimits: [{ type: "RLIMIT_RTPRIO", soft: 0, hard: 0 }],
    },
    mounts: [
      filesystem("proc", "/proc", INERT),
      filesystem("tmpfs", "/dev", ["nosuid", "noexec", "mode=755", "size=65536k"]),
      filesystem("devpts", "/dev/pts", ["nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"]),
      filesystem("tmpfs", "/dev/shm", [...scratchOptions(spec), "noexec"]),
      filesystem("mqueue", "/dev/mqueue", INERT),
      filesystem("sysfs", "/sys", [...INERT, "ro"]),
      ...(cgroups ? [filesystem("cgroup", "/sys/fs/cgroup", [...INERT, "ro"])] : []),
      ...scratchFolders(spec.mounts).map((folder) => filesystem("tmpfs", folder, scratchOptions(spec))),
      ...mounts.map(bind),
    ].sort((one, other) => depth(one) - depth(other)),
    linux: {
      namespaces: [...NAMESPACES, ...(starter ? ["user"] : [])].map((type) => ({ type })),
      ...(starter && { uidMappings: mapping("uid"), gidMappings: mapping("gid") }),
      ...(cgroups && cgroupConfig(id, spec.limits, cgroups)),
      // Engines allow `ping` too.
      sysctl: { ...SYSCTLS, "net.ipv4.ping_group_range": `${spec.user.gid} ${spec.user.gid}` },
      seccomp: JSON.parse(seccompProfile([process.arch])),
      maskedPaths: MASKED,
      readonlyPaths: READ_ONLY,
    },
  };
}
