import { randomBytes } from "node:crypto";
import type { V1Container, V1OwnerReference, V1Pod, V1PodSpec } from "@kubernetes/client-node";
import { NAME_SERVER, SEALED_VARIABLE } from "@postern/protocol";
import type { Owner, Placement, Service, Settings } from "@postern/settings";
import { OWNER_LABEL, type SandboxSpec, SYSCTLS } from "../../policy/specification.ts";
import { GUEST_COMMAND, GUEST_ENV } from "../../runtime/runtime.ts";
import type { Storage } from "./pod-storage.ts";

export const CONTAINER = "sandbox";
export const CONTROL_CONTAINER = "control";
export const SERVICE_PREFIX = "service-";
export const serviceContainer = (name: string): string => SERVICE_PREFIX + name.replaceAll("_", "-");
/** Where the Postern image has the bundle. */
const IMAGE_BUNDLE = "/opt/postern/dist";
/** A spare is replaced at this age, so that its pod's deadline never cuts a run short. */
export const OLDEST_SPARE_MS = 30 * 60 * 1000;

const MiB = 1024 * 1024;
const DEFAULT_REQUESTS = { cpus: 0.05, memoryBytes: 64 * MiB };
const DEADLINE_MARGIN_MS = 5 * 60 * 1000;

/** What all of one watcher's pods have in common. */
export interface PodBasis {
  settings: Settings;
  label: string;
  user: Owner;
  runtimeImage: string;
  /** The watcher's own pod, with which the cluster deletes these. */
  owner: V1OwnerReference | undefined;
}

/** A profile's placement, laid over the top level's. */
export function placementOf({ kubernetes: top, profiles }: Settings, profile: string): Placement {
  const own = profiles[profile]?.kubernetes ?? {};
  return {
    nodeSelector: { ...top.nodeSelector, ...own.nodeSelector },
    tolerations: [...(top.tolerations ?? []), ...(own.tolerations ?? [])],
    requests: { ...top.requests, ...own.requests },
    annotations: { ...top.annotations, ...own.annotations },
    seccompProfile: own.seccompProfile ?? top.seccompProfile,
  };
}

/** Requests are always given: left out, they would be as large as the limits. */
function resourcesOf({ limits }: SandboxSpec, { requests }: Placement): V1Container["resources"] {
  const { cpus = DEFAULT_REQUESTS.cpus, memoryBytes = DEFAULT_REQUESTS.memoryBytes } = requests ?? {};
  const cpu = (cores: number) => `${Math.round(cores * 1000)}m`;
  return {
    limits: {
      ...(limits.cpus > 0 && { cpu: cpu(limits.cpus) }),
      ...(limits.memoryBytes > 0 && { memory: `${limits.memoryBytes}` }),
    },
    requests: {
      cpu: cpu(Math.min(cpus, limits.cpus || cpus)),
      memory: `${Math.min(memoryBytes, limits.memoryBytes || memoryBytes)}`,
    },
  };
}

const confined = (basis: PodBasis, spec: SandboxSpec): Partial<V1Container> => ({
  workingDir: "/",
  resources: resourcesOf(spec, placementOf(basis.settings, spec.profile)),
  securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
});

function restrictedPod(basis: PodBasis, spec: SandboxSpec, role: string, own: V1PodSpec): V1Pod {
  const { nodeSelector, tolerations, annotations, seccompProfile } = placementOf(basis.settings, spec.profile);
  return {
    metadata: {
      name: `postern-${role}-${randomBytes(6).toString("hex")}`,
      labels: { [OWNER_LABEL]: basis.label, "postern.role": role },
      annotations: annotations ?? {},
      // An owner would take a durable pod along when it is replaced.
      ...(basis.owner && !spec.durable && { ownerReferences: [basis.owner] }),
    },
    spec: {
      restartPolicy: "Never",
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      // Makes the pod's own first process the init that reaps orphans.
      shareProcessNamespace: true,
      hostname: "sandbox",
      // The guest answers look-ups. The cluster's resolver behind a closed network would hang them.
      dnsPolicy: "None",
      dnsConfig: { nameservers: [NAME_SERVER] },
      imagePullSecrets: basis.settings.kubernetes.imagePullSecrets.map((name) => ({ name })),
      // No fsGroup: it would change the ownership of the work tree.
      securityContext: {
        runAsNonRoot: true,
        runAsUser: spec.user.uid,
        runAsGroup: spec.user.gid,
        sysctls: Object.entries(SYSCTLS).map(([name, value]) => ({ name, value })),
        seccompProfile: seccompProfile
          ? { type: "Localhost", localhostProfile: seccompProfile }
          : { type: "RuntimeDefault" },
      },
      tolerations,
      ...own,
      nodeSelector: { ...own.nodeSelector, ...nodeSelector },
    },
  };
}

/** The kubelet would take `$(NAME)` for a variable. */
const literal = (text: string): string => text.replaceAll("$", "$$$$");
const envList = (env: Record<string, string>) =>
  Object.entries(env).map(([name, value]) => ({ name, value: literal(value) }));

/** A sidecar, which the kubelet ends with the sandbox. A restricted pod has no root, so it starts as its usual user. */
function sidecar(basis: PodBasis, spec: SandboxSpec, service: Service): V1Container {
  const { resources, securityContext } = confined(basis, spec);
  const { name, image, env, command, entrypoint, user = service.usualUser } = service;
  return {
    name: serviceContainer(name),
    image,
    restartPolicy: "Always",
    ...(entrypoint && { command: entrypoint.map(literal) }),
    ...(command && { args: command.map(literal) }),
    env: envList(env),
    resources,
    securityContext: { ...securityContext, readOnlyRootFilesystem: false, runAsUser: user, runAsGroup: user },
    terminationMessagePolicy: "FallbackToLogsOnError",
  };
}

export function sandboxPod(basis: PodBasis, spec: SandboxSpec, storage: Storage): V1Pod {
  const lifeMs = basis.settings.kubernetes.startTimeoutMs + OLDEST_SPARE_MS + spec.limits.maxTimeMs;
  const init = storage.init && {
    ...confined(basis, spec),
    name: "runtime",
    image: basis.runtimeImage,
    command: ["node", "--", `${IMAGE_BUNDLE}/supply-runtime.js`, JSON.stringify(storage.init.task)],
    terminationMessagePolicy: "FallbackToLogsOnError",
    volumeMounts: storage.init.mounts,
  };
  const sandbox = {
    ...confined(basis, spec),
    name: CONTAINER,
    image: spec.image,
    command: GUEST_COMMAND,
    env: envList({ ...GUEST_ENV, [SEALED_VARIABLE]: "1" }),
    stdin: true,
    stdinOnce: true,
    volumeMounts: storage.mounts,
  };
  // The cluster refuses an underscore here. The guest answers for such a name.
  const hostnames = spec.hosts.filter((name) => !name.includes("_"));
  return restrictedPod(basis, spec, "sandbox", {
    activeDeadlineSeconds: Math.ceil((lifeMs + DEADLINE_MARGIN_MS) / 1000),
    ...(spec.runtime && { runtimeClassName: spec.runtime }),
    ...(hostnames.length > 0 && { hostAliases: [{ ip: "127.0.0.1", hostnames }] }),
    nodeSelector: storage.nodeSelector,
    volumes: storage.volumes,
    initContainers: [...(init ? [init] : []), ...(spec.services ?? []).map((one) => sidecar(basis, spec, one))],
    containers: [sandbox],
  });
}

/** Runs the probe with neither the sandboxes' label nor their runtime class, so with the network left open. */
export const controlPod = (basis: PodBasis, spec: SandboxSpec, probeArguments: string[]): V1Pod =>
  restrictedPod(basis, spec, "control", {
    activeDeadlineSeconds: Math.ceil((basis.settings.kubernetes.startTimeoutMs + DEADLINE_MARGIN_MS) / 1000),
    containers: [
      {
        ...confined(basis, spec),
        name: CONTROL_CONTAINER,
        image: basis.runtimeImage,
        command: ["node", "--", `${IMAGE_BUNDLE}/probe.cjs`, ...probeArguments],
        terminationMessagePolicy: "FallbackToLogsOnError",
      },
    ],
  });
