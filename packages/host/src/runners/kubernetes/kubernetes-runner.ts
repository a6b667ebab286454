import { statSync } from "node:fs";
import { PosternError } from "@postern/protocol/errors";
import { quote } from "@postern/protocol/printable";
import { Guards } from "../../policy/guards.ts";
import { DEFAULT_HOME, Homes } from "../../policy/homes.ts";
import { limitsOf, type Profile } from "../../policy/profiles.ts";
import type { CreateRunner, Guest, Runner, RunnerContext, SandboxSpec } from "../runner.ts";
import { addressTowards } from "./check-listener.ts";
import { Cluster } from "./cluster.ts";
import { type CheckParts, checkIsolation } from "./isolation-check.ts";
import { podGuest } from "./pod-guest.ts";
import { controlPod, OLDEST_SPARE_MS, type PodBasis, placementOf, sandboxPod } from "./pod-spec.ts";
import { storageFor } from "./pod-storage.ts";
import { PodStream } from "./pod-stream.ts";
import { Pods } from "./pods.ts";
import { checkAccess, checkSettings, findOwnPod, runtimeImageOf, sandboxUser } from "./preflight.ts";
import { Supplies } from "./supplies.ts";

interface Parts {
  context: RunnerContext;
  cluster: Cluster;
  basis: PodBasis;
  supplies: Supplies;
  /** The watcher's own, for the isolation check. */
  addresses: string[];
}

class KubernetesRunner implements Runner {
  readonly #parts: Parts;
  readonly #pods: Pods;
  readonly #guards: Guards;
  /** By profile: a check that has passed or is under way. */
  readonly #checks = new Map<string, Promise<void>>();
  readonly #provenPlacements = new Set<string>();

  constructor(parts: Parts) {
    const { places, settings, profiles, label, notice } = parts.context;
    this.#parts = parts;
    this.#guards = new Guards(places.workspace, parts.basis.user, settings, profiles);
    this.#pods = new Pods(parts.cluster, label, notice);
  }

  async prepare(): Promise<void> {
    const { context, basis, supplies } = this.#parts;
    await this.#pods.open();
    const profile = context.profiles.find(({ name }) => !name) as Profile;
    const homeFolder = new Homes(context.places.root, basis.user, limitsOf(context.settings).homes).provide(
      DEFAULT_HOME,
    );
    await supplies.withMarker((marker) => this.#check({ profile, home: DEFAULT_HOME, homeFolder }, undefined, marker));
  }

  async start(spec: SandboxSpec, closing?: AbortSignal): Promise<Guest> {
    const { name } = spec.profile;
    // Other nodes or another runtime class may have another network, so each is checked before its first use.
    if (!this.#provenPlacements.has(this.#placement(spec.profile))) {
      const check = this.#checks.get(name) ?? this.#check(spec, closing).finally(() => this.#checks.delete(name));
      this.#checks.set(name, check);
      await check;
    }
    return this.#startGuest(spec, closing);
  }

  close(): Promise<void> {
    return this.#pods.close();
  }

  #placement({ name, runtime }: Profile): string {
    const { requests: _, ...placement } = placementOf(this.#parts.context.settings, name);
    return JSON.stringify([runtime, placement]);
  }

  async #check(spec: SandboxSpec, closing: AbortSignal | undefined, marker?: string): Promise<void> {
    const { basis, addresses } = this.#parts;
    const { kubernetes } = basis.settings;
    const withControl: CheckParts["withControl"] = async (probeArguments, signal, use) => {
      const pod = await this.#pods.create(controlPod(basis, spec.profile, probeArguments));
      try {
        await pod.started(kubernetes, signal).catch((error) => {
          if (pod.state.status?.phase !== "Succeeded") throw error;
        });
        await use(pod);
      } finally {
        this.#pods.remove(pod);
      }
    };
    const startSandbox = (signal: AbortSignal) => this.#startGuest(spec, signal, marker);
    await checkIsolation({ addresses, allowVsock: kubernetes.allowVsock, startSandbox, withControl }, closing);
    this.#provenPlacements.add(this.#placement(spec.profile));
  }

  async #startGuest(spec: SandboxSpec, signal: AbortSignal | undefined, marker?: string): Promise<Guest> {
    const { context, cluster, basis, supplies } = this.#parts;
    signal?.throwIfAborted();
    const guards = this.#guards.forProfile(spec.profile);
    const mounted = this.#fingerprint(spec);
    const storage = storageFor({ ...supplies.planFor(spec.profile), marker }, spec, guards);
    const pod = await this.#pods.create(sandboxPod(basis, spec.profile, storage));
    const remove = () => this.#pods.remove(pod);
    try {
      await pod.started(basis.settings.kubernetes, signal);
      const stream = await PodStream.attach(cluster, pod.name);
      const born = performance.now();
      return {
        ...podGuest({ pod, stream, egress: context.places.egress, remove }),
        outdated: async () => performance.now() - born > OLDEST_SPARE_MS || mounted !== this.#fingerprint(spec),
        breach: () => {
          const path = this.#guards.replaced(guards);
          if (path === undefined) return undefined;
          return new PosternError("sandbox_lost", `${quote(path)} was replaced on the claim, which lifts its guard`);
        },
      };
    } catch (error) {
      remove();
      throw error;
    }
  }

  /** Differs as soon as a sandbox started now would mount other files. */
  #fingerprint({ profile, homeFolder }: SandboxSpec): string {
    try {
      const folders = [homeFolder, this.#parts.context.places.workspace].map((path) => statSync(path).ino);
      return JSON.stringify([folders, this.#guards.forProfile(profile)]);
    } catch {
      return "";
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
  return { context, cluster, basis, addresses, supplies: new Supplies(basis, places, claims) };
}

/** Runs each guest in a pod. */
export const createRunner: CreateRunner = async (context) => {
  const runner = new KubernetesRunner(await survey(context));
  try {
    context.notice("checking from a pod that sandboxes have no way out");
    await runner.prepare();
  } catch (error) {
    await runner.close();
    throw error;
  }
  if (context.settings.limits.processes === undefined) {
    context.notice("only the kubelet's podPidsLimit bounds a sandbox's processes: set it, then limits.processes to 0");
  }
  return runner;
};
