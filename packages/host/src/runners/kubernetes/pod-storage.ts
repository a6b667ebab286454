import { join } from "node:path/posix";
import type { V1Volume, V1VolumeMount } from "@kubernetes/client-node";
import { HOME_DIR, WORK_DIR } from "@postern/protocol/names";
import type { Guard } from "../../policy/guards.ts";
import { RUNTIME_DIR, type SandboxSpec } from "../runner.ts";
import type { InitTask } from "./pod-init.ts";

/** The watcher's own folder beside the homes. No sandbox can write it. */
export const SUPPLIES = "supplies";

export interface Storage {
  volumes: V1Volume[];
  mounts: V1VolumeMount[];
  /** The nodes that can run this runtime. */
  nodeSelector: Record<string, string>;
  init?: { task: InitTask; mounts: V1VolumeMount[] };
}

export interface StoragePlan {
  workspaceClaim: string;
  homesClaim: string;
  /** The folder in SUPPLIES with the passwd entry and the masks. */
  systemFiles: string;
  build: string;
  /** The runtime's folder in SUPPLIES, when pods share one. */
  shared?: { name: string; architecture: string; filled: boolean } | undefined;
  /** A file that is now in the work tree and in SUPPLIES, for the init container to look for. */
  marker?: string | undefined;
}

export const claimName = (setting: string): string => setting.split("/")[0] as string;

/** All that a pod sees of the claims. */
export function storageFor(plan: StoragePlan, { profile, home }: SandboxSpec, guards: Guard[]): Storage {
  const { workspaceClaim, homesClaim, shared, marker } = plan;
  // A pod that names one claim in two volumes never starts.
  const claims = [...new Set([workspaceClaim, homesClaim].map(claimName))];
  const from = (setting: string, path: string, mountPath: string, readOnly: boolean): V1VolumeMount => {
    const subPath = join(...setting.split("/").slice(1), path);
    return {
      name: `claim-${claims.indexOf(claimName(setting))}`,
      mountPath,
      readOnly,
      ...(subPath !== "." && { subPath }),
    };
  };
  const supply = (path: string, target: string) => from(homesClaim, join(SUPPLIES, path), target, true);
  const systemFile = (name: string, target: string) => supply(join(plan.systemFiles, name), target);

  const volumes: V1Volume[] = [
    ...claims.map((claimName, index) => ({ name: `claim-${index}`, persistentVolumeClaim: { claimName } })),
    { name: "tmp", emptyDir: { medium: "Memory", sizeLimit: `${profile.limits.tmpBytes}` } },
    ...(shared ? [] : [{ name: "runtime", emptyDir: {} }]),
  ];
  const mounts = [
    shared
      ? supply(shared.name, RUNTIME_DIR)
      : { name: "runtime", subPath: "runtime", mountPath: RUNTIME_DIR, readOnly: true },
    ...["passwd", "group"].map((name) => systemFile(name, `/etc/${name}`)),
    { name: "tmp", mountPath: "/tmp" },
    from(homesClaim, home, HOME_DIR, false),
    from(workspaceClaim, ".", WORK_DIR, profile.readOnlyWorkspace),
    ...guards.map(({ path, kind, folder }) =>
      kind === "hide"
        ? systemFile(folder ? "empty-folder" : "empty-file", join(WORK_DIR, path))
        : from(workspaceClaim, path, join(WORK_DIR, path), kind === "readOnly"),
    ),
  ];
  const storage: Storage = {
    volumes,
    mounts,
    nodeSelector: shared ? { "kubernetes.io/arch": shared.architecture } : {},
  };
  if (shared?.filled && !marker) return storage;

  const task: InitTask = {
    build: plan.build,
    runtime: shared ? `/supplies/${shared.name}` : "/own/runtime",
    markers: marker ? { workspaceClaim: join(WORK_DIR, marker), homesClaim: join("/supplies", marker) } : {},
  };
  const initMounts = [
    from(homesClaim, SUPPLIES, "/supplies", !shared),
    ...(shared ? [] : [{ name: "runtime", mountPath: "/own" }]),
    ...(marker ? [from(workspaceClaim, ".", WORK_DIR, true)] : []),
  ];
  return { ...storage, init: { task, mounts: initMounts } };
}
