import { PosternError } from "@postern/protocol";
import type { Owner } from "@postern/settings";
import type { Guest } from "../../link/guest.ts";
import type { SandboxSpec } from "../../policy/specification.ts";
import { REJOIN_COMMAND } from "../../runtime/runtime.ts";
import type { CreateRunner, Runner, RunnerContext } from "../runner.ts";
import type { StartServices } from "../services.ts";
import { addressTowards } from "./check-listener.ts";
import { Cluster } from "./cluster.ts";
import { type CheckParts, checkIsolation } from "./isolation-check.ts";
import type { Pod } from "./pod.ts";
import { PodFiles } from "./pod-files.ts";
import { podGuest } from "./pod-guest.ts";
import { podService } from "./pod-services.ts";
import { controlPod, OLDEST_SPARE_MS, type PodBasis, placementOf, sandboxPod } from "./pod-spec.ts";
import { storageFor } from "./pod-storage.ts";
import { PodStream } from "./pod-stream.ts";
import { Pods } from "./pods.ts";
import { checkAccess, checkExecAccess, checkSettings, findOwnPod, runtimeImageOf, sandboxUser } from "./preflight.ts";
import { SharedCheck } from "./shared-check.ts";

interface Parts {
  context: RunnerContext;
  cluster: Cluster;
  basis: PodBasis;
  podFiles: PodFiles;
  /** The watcher's own, for the isolation check. */
  addresses: string[];
}

class KubernetesRunner implements Runner {
  readonly user: Owner;
  readonly files: string;
  readonly #parts: Parts;
  readonly #pods: Pods;
  /** By profile: a check that has passed or is under way. */
  readonly #checks = new Map<string, SharedCheck>();
  readonly #provenPlacements = new Set<string>();

  constructor(parts: Parts) {
    const { label, notice } = parts.context;
    this.#parts = parts;
    this.user = parts.basis.user;
    this.files = parts.podFiles.folder;
    this.#pods = new Pods(parts.cluster, label, notice);
  }

  async verify(spec: SandboxSpec): Promise<void> {
    const { context, podFiles } = this.#parts;
    context.notice("checking from a pod that sandboxes have no way out");
    await this.#pods.open(context.spared);
    await podFiles.withMarker((marker) => this.#check(spec, this.#parts.context.closing, marker));
    if (context.settings.limits.processes !== undefined) return;
    context.notice("only the kubelet's podPidsLimit bounds a sandbox's processes: set it, then limits.processes to 0");
  }

  async start(spec: SandboxSpec, signal: AbortSignal): Promise<Guest> {
    const name = spec.profile;
    if (spec.durable) await checkExecAccess(this.#parts.cluster, "durable");
    if (spec.services?.some(({ ready }) => ready.command))
      await checkExecAccess(this.#parts.cluster, "a service's check");
    // Other nodes or another runtime class may have another network, so each is checked before its first use.
    if (!this.#provenPlacements.has(this.#placement(spec))) {
      const known = this.#checks.get(name);
      const check = known?.isOver === false ? known : new SharedCheck((stopped) => this.#check(spec, stopped));
      this.#checks.set(name, check);
      await check.wait(signal);
    }
    return (await this.#startGuest(spec, signal)).guest;
  }

  readonly startServices: StartServices = async (name, { services = [] }, { lost }) => {
    const pod = this.#pods.named(name);
    if (!pod) throw new PosternError("sandbox_lost", `pod ${name} is gone`);
    return services.map((service) => podService(this.#parts.cluster, pod, service, lost));
  };

  async rejoin(name: string, spec: SandboxSpec): Promise<Guest> {
    const pod = await this.#pods.adopt(name);
    if (!pod) throw new PosternError("sandbox_lost", `pod ${name} is gone`);
    return this.#connect(pod, spec, () => PodStream.attach(this.#parts.cluster, name, REJOIN_COMMAND));
  }

  async ping(): Promise<void> {
    await this.#parts.cluster.may("get", "pods");
  }

  close(): Promise<void> {
    return this.#pods.close();
  }

  #placement({ profile, runtime }: SandboxSpec): string {
    const { requests: _, ...placement } = placementOf(this.#parts.context.settings, profile);
    return JSON.stringify([runtime, placement]);
  }

  async #check(spec: SandboxSpec, stopped: AbortSignal, marker?: string): Promise<void> {
    const { basis, addresses } = this.#parts;
    const { kubernetes } = basis.settings;
    const withControl: CheckParts["withControl"] = async (probeArguments, signal, use) => {
      const pod = await this.#pods.create(controlPod(basis, spec, probeArguments));
      try {
        await pod.started(kubernetes, signal).catch((error) => {
          if (pod.state.status?.phase !== "Succeeded") throw error;
        });
        await use(pod);
      } finally {
        this.#pods.remove(pod);
      }
    };
    const startSandbox = (signal: AbortSignal) => this.#startGuest({ ...spec, services: [] }, signal, marker);
    await checkIsolation({ addresses, accepted: kubernetes, startSandbox, withControl }, stopped);
    this.#provenPlacements.add(this.#placement(spec));
  }

  async #startGuest(spec: SandboxSpec, signal: AbortSignal, marker?: string): Promise<{ guest: Guest; pod: Pod }> {
    const { cluster, basis, podFiles } = this.#parts;
    signal.throwIfAborted();
    const storage = storageFor({ ...podFiles.planFor(spec.profile), marker }, spec);
    const pod = await this.#pods.create(sandboxPod(basis, spec, storage));
    const guest = await this.#connect(pod, spec, async () => {
      await pod.started(basis.settings.kubernetes, signal);
      return PodStream.attach(cluster, pod.name);
    });
    return { guest, pod };
  }

  /** Removes the pod when its stream cannot be had. */
  async #connect(pod: Pod, { egress }: SandboxSpec, attach: () => Promise<PodStream>): Promise<Guest> {
    const remove = () => this.#pods.remove(pod);
    try {
      const stream = await attach();
      const born = performance.now();
      return {
        ...podGuest({ pod, stream, egress, remove, letGo: () => this.#pods.letGo(pod) }),
        outdated: async () => performance.now() - born > OLDEST_SPARE_MS,
      };
    } catch (error) {
      remove();
      throw error;
    }
  }
}

async function survey(context: RunnerContext): Promise<Parts> {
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
  return { context, cluster, basis, addresses, podFiles: new PodFiles(basis, places, claims) };
}

/** Runs each guest in a pod. */
export const createRunner: CreateRunner = async (context) => new KubernetesRunner(await survey(context));
