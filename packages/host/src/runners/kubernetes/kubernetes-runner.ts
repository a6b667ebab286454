import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { PosternError } from "@postern/protocol";
import type { Guest } from "../../link/guest.ts";
import type { SandboxSpec } from "../../policy/specification.ts";
import { giveTo } from "../../record/homes.ts";
import { buildId } from "../../runtime/installation.ts";
import { REJOIN_COMMAND } from "../../runtime/runtime.ts";
import type { CreateRunner, RunnerContext } from "../runner.ts";
import { addressTowards } from "./check-listener.ts";
import { Cluster } from "./cluster.ts";
import { type CheckParts, checkIsolation, SharedCheck } from "./isolation-check.ts";
import type { Pod } from "./pod.ts";
import { sharedRuntime, withMarker } from "./pod-files.ts";
import { podGuest, podService } from "./pod-guest.ts";
import { controlPod, placementOf, sandboxPod } from "./pod-spec.ts";
import { POD_FILES, storageFor } from "./pod-storage.ts";
import { PodStream } from "./pod-stream.ts";
import { Pods } from "./pods.ts";
import { checkAccess, checkExecAccess, checkSettings, findOwnPod, runtimeImageOf, sandboxUser } from "./preflight.ts";

/** `addresses` are the watcher's own, for the isolation check. */
async function survey(context: RunnerContext) {
  const { settings, places, label } = context;
  const { kubernetes } = settings;
  const claims = checkSettings(context);
  const cluster = new Cluster(kubernetes);
  const user = sandboxUser(context.owner, places.workspace);
  await checkAccess(cluster, claims);
  const ownPod = await findOwnPod(cluster);
  const { name = "", uid = "" } = ownPod?.metadata ?? {};
  const owner = ownPod && { apiVersion: "v1", kind: "Pod", name, uid };
  const basis = { settings, label, user, owner, runtimeImage: runtimeImageOf(kubernetes.runtimeImage, ownPod) };
  const addresses = kubernetes.checkAddress
    ? [kubernetes.checkAddress]
    : (ownPod?.status?.podIPs?.map(({ ip }) => ip) ?? [await addressTowards(cluster.server)]);
  return { cluster, claims, basis, addresses };
}

/** Runs each guest in a pod. */
export const createRunner: CreateRunner = async (context) => {
  const { settings, places, label, notice } = context;
  const { kubernetes } = settings;
  const { cluster, claims, basis, addresses } = await survey(context);
  const files = join(places.root, POD_FILES);
  mkdirSync(files, { recursive: true });
  giveTo(basis.user, files);
  const plan = { ...claims, workspace: places.workspace, root: places.root, build: buildId() };
  const pods = new Pods(cluster, label, notice);
  /** By profile: a check that has passed or is under way. */
  const checks = new Map<string, SharedCheck>();
  const provenPlacements = new Set<string>();

  function placementKey({ profile, runtime }: SandboxSpec): string {
    const { requests: _, ...placement } = placementOf(settings, profile);
    return JSON.stringify([runtime, placement]);
  }

  /** Removes the pod when its stream cannot be had. */
  async function connect(pod: Pod, spec: SandboxSpec, attaching: Promise<PodStream>): Promise<Guest> {
    try {
      return podGuest(pods, pod, await attaching, spec);
    } catch (error) {
      pods.remove(pod);
      throw error;
    }
  }

  async function startGuest(spec: SandboxSpec, signal: AbortSignal, marker?: string) {
    signal.throwIfAborted();
    const shared = sharedRuntime(basis, plan.build, files, spec.profile);
    const pod = await pods.create(sandboxPod(basis, spec, storageFor({ ...plan, shared, marker }, spec)));
    const attaching = pod.started(kubernetes, signal).then(() => PodStream.attach(cluster, pod.name));
    return { guest: await connect(pod, spec, attaching), pod };
  }

  async function check(spec: SandboxSpec, stopped: AbortSignal, marker?: string): Promise<void> {
    const withControl: CheckParts["withControl"] = async (probeArguments, signal, use) => {
      const pod = await pods.create(controlPod(basis, spec, probeArguments));
      try {
        await pod.started(kubernetes, signal).catch((error) => {
          if (pod.state.status?.phase !== "Succeeded") throw error;
        });
        await use(pod);
      } finally {
        pods.remove(pod);
      }
    };
    const startSandbox = (signal: AbortSignal) => startGuest({ ...spec, services: [] }, signal, marker);
    await checkIsolation({ addresses, accepted: kubernetes, startSandbox, withControl }, stopped);
    provenPlacements.add(placementKey(spec));
  }

  return {
    user: basis.user,
    files,
    async verify(spec) {
      notice("checking from a pod that sandboxes have no way out");
      await pods.open(context.spared);
      await withMarker(label, [places.workspace, files], (marker) => check(spec, context.closing, marker));
      if (settings.limits.processes !== undefined) return;
      notice("only the kubelet's podPidsLimit bounds a sandbox's processes: set it, then limits.processes to 0");
    },
    async start(spec, signal) {
      if (spec.durable) await checkExecAccess(cluster, "durable");
      if (spec.services?.some(({ ready }) => ready.command)) await checkExecAccess(cluster, "a service's check");
      // Other nodes or another runtime class may have another network, so each is checked before its first use.
      if (!provenPlacements.has(placementKey(spec))) {
        const known = checks.get(spec.profile);
        const current = known?.isOver === false ? known : new SharedCheck((stopped) => check(spec, stopped));
        checks.set(spec.profile, current);
        await current.wait(signal);
      }
      return (await startGuest(spec, signal)).guest;
    },
    async startServices(name, { services = [] }, { lost }) {
      const pod = pods.named(name);
      if (!pod) throw new PosternError("sandbox_lost", `pod ${name} is gone`);
      return services.map((service) => podService(cluster, pod, service, lost));
    },
    async rejoin(name, spec) {
      const pod = await pods.adopt(name);
      if (!pod) throw new PosternError("sandbox_lost", `pod ${name} is gone`);
      return connect(pod, spec, PodStream.attach(cluster, name, REJOIN_COMMAND));
    },
    async ping() {
      await cluster.may("get", "pods");
    },
    close: () => pods.close(),
  };
};
