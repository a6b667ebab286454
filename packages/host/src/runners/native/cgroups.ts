import { existsSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { PosternError } from "@postern/protocol";
import type { SandboxLimits } from "@postern/settings";
import { mayWrite } from "../../engine/endpoint.ts";

const CONTROLLERS = { memoryBytes: "memory", cpus: "cpu", processes: "pids" } as const;
const LIMITS = Object.keys(CONTROLLERS) as (keyof typeof CONTROLLERS)[];
const BESIDE_VERSION_1 = "/sys/fs/cgroup/unified/cgroup.controllers";
const USER_SLICE = "user.slice";
const CPU_PERIOD = 100_000;

/** How an OCI runtime gets control groups for this user. */
export interface Cgroups {
  version: 1 | 2;
  /** The slice in which systemd makes them. Without one, the runtime writes the files itself. */
  slice?: string;
  controllers: string[];
  /** A limit on memory can take in swap. */
  swap: boolean;
  /** How to get a controller that is missing. */
  wayOut: string;
}

const controllersOf = (group: string): string[] =>
  mayWrite(group) ? readFileSync(`${group}/cgroup.controllers`, "utf8").trim().split(" ") : [];

/** `top` is where this machine's root is. */
export function findCgroups(uid: number, top = ""): Cgroups {
  const groups = `${top}/sys/fs/cgroup`;
  const forRoot = "mount that control group, writable";
  if (!existsSync(`${groups}/cgroup.controllers`)) {
    return {
      version: 1,
      controllers: uid === 0 ? Object.values(CONTROLLERS).filter((name) => mayWrite(`${groups}/${name}`)) : [],
      swap: existsSync(`${groups}/memory/memory.memsw.limit_in_bytes`),
      wayOut: uid === 0 ? forRoot : "an ordinary user needs cgroup v2 and systemd",
    };
  }
  if (uid === 0) {
    const slice = existsSync(`${top}/run/systemd/system`) && { slice: "system.slice" };
    return { version: 2, ...slice, controllers: controllersOf(groups), swap: true, wayOut: forRoot };
  }
  const delegated = `${groups}/user.slice/user-${uid}.slice/user@${uid}.service`;
  return {
    version: 2,
    slice: USER_SLICE,
    controllers: controllersOf(delegated),
    swap: true,
    wayOut: existsSync(delegated)
      ? "have systemd delegate it (`sudo systemctl edit user@.service`, add Delegate=cpu memory pids under [Service], and log in again)"
      : "start this user's systemd (`loginctl enable-linger`)",
  };
}

/** Whether version 2 has controllers beside version 1. */
export const isHybrid = (): boolean =>
  existsSync(BESIDE_VERSION_1) && readFileSync(BESIDE_VERSION_1, "utf8").trim() !== "";

export const hasLimits = (limits: SandboxLimits): boolean => LIMITS.some((name) => limits[name] !== 0);

/** A runtime that is not root's may start a sandbox without the limits that it cannot set. */
export function checkEnforceable(limits: SandboxLimits, { controllers, wayOut }: Cgroups): void {
  const missing = LIMITS.filter((name) => limits[name] !== 0 && !controllers.includes(CONTROLLERS[name]));
  if (missing.length === 0) return;
  const names = missing.map((name) => `limits.${name}`).join(", ");
  const flags = missing.map((name) => `--limit ${name}=0`).join(" ");
  const message = `the native runner cannot enforce ${names} here: ${wayOut}, or go without, by ${flags}`;
  throw new PosternError("invalid_config", message);
}

/** The part of an OCI configuration that gives a container a control group with these limits. */
export const cgroupConfig = (
  id: string,
  { memoryBytes, cpus, processes }: SandboxLimits,
  { slice, swap }: Cgroups,
) => ({
  cgroupsPath: slice ? `${slice}:postern:${id}` : `/postern-${id}`,
  resources: {
    // All but the runtime's few. Only root may say so, and crun would otherwise allow every one.
    ...(slice !== USER_SLICE && { devices: [{ allow: false, access: "rwm" }] }),
    ...(memoryBytes > 0 && { memory: { limit: memoryBytes, ...(swap && { swap: memoryBytes }) } }),
    ...(cpus > 0 && {
      cpu: { quota: Math.round(Math.min(cpus, availableParallelism()) * CPU_PERIOD), period: CPU_PERIOD },
    }),
    ...(processes > 0 && { pids: { limit: processes } }),
  },
});
