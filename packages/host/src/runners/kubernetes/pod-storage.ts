import { join, relative } from "node:path/posix";
import type { V1Volume, V1VolumeMount } from "@kubernetes/client-node";
import { RUNTIME_DIR, WORK_DIR } from "@postern/protocol";
import type { Mount } from "@postern/settings";
import { isWithin } from "@postern/system";
import { type SandboxSpec, scratchFolders } from "../../policy/specification.ts";
import type { SupplyTask } from "../../runtime/supply-runtime.ts";

/** The watcher's own folder beside the homes. No sandbox can write it. */
export const POD_FILES = "supplies";

export interface Storage {
  volumes: V1Volume[];
  mounts: V1VolumeMount[];
  /** The nodes that can run this runtime. */
  nodeSelector: Record<string, string>;
  init?: { task: SupplyTask; mounts: V1VolumeMount[] };
}

export interface StoragePlan {
  workspaceClaim: string;
  homesClaim: string;
  /** Where the watcher has the two claims. */
  workspace: string;
  root: string;
  build: string;
  /** The runtime's folder in POD_FILES, when pods share one. */
  shared?: { name: string; architecture: string; filled: boolean } | undefined;
  /** A file that is now in the work tree and in POD_FILES, for the init container to look for. */
  marker?: string | undefined;
}

export type Claims = Pick<StoragePlan, "workspaceClaim" | "homesClaim">;

export const claimName = (setting: string): string => setting.split("/")[0] as string;

/** A specification's mounts as folders of the claims, and the runtime beside them. */
export function storageFor(plan: StoragePlan, spec: SandboxSpec): Storage {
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
  const translate = ({ source, target, readOnly }: Mount) =>
    isWithin(plan.workspace, source)
      ? from(workspaceClaim, relative(plan.workspace, source), target, readOnly)
      : from(homesClaim, relative(plan.root, source), target, readOnly);

  const scratch = [...scratchFolders(spec.mounts), "/dev/shm"].map((mountPath) => ({
    name: mountPath.slice(1).replaceAll("/", "-"),
    mountPath,
  }));
  const volumes: V1Volume[] = [
    ...claims.map((claimName, index) => ({ name: `claim-${index}`, persistentVolumeClaim: { claimName } })),
    ...scratch.map(({ name }) => ({ name, emptyDir: { medium: "Memory", sizeLimit: `${spec.limits.tmpBytes}` } })),
    ...(shared ? [] : [{ name: "runtime", emptyDir: {} }]),
  ];
  const mounts = [
    shared
      ? from(homesClaim, join(POD_FILES, shared.name), RUNTIME_DIR, true)
      : { name: "runtime", subPath: "runtime", mountPath: RUNTIME_DIR, readOnly: true },
    ...scratch,
    // The kubelet writes these two itself.
    ...spec.mounts.filter(({ target }) => !["/etc/hosts", "/etc/resolv.conf"].includes(target)).map(translate),
  ];
  const storage: Storage = {
    volumes,
    mounts,
    nodeSelector: shared ? { "kubernetes.io/arch": shared.architecture } : {},
  };
  if (shared?.filled && !marker) return storage;

  const task: SupplyTask = {
    build: plan.build,
    runtime: shared ? `/supplies/${shared.name}` : "/own/runtime",
    markers: marker ? { workspaceClaim: join(WORK_DIR, marker), homesClaim: join("/supplies", marker) } : {},
  };
  const initMounts = [
    from(homesClaim, POD_FILES, "/supplies", !shared),
    ...(shared ? [] : [{ name: "runtime", mountPath: "/own" }]),
    ...(marker ? [from(workspaceClaim, ".", WORK_DIR, true)] : []),
  ];
  return { ...storage, init: { task, mounts: initMounts } };
}
