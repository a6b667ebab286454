import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Pod } from "@kubernetes/client-node";
import { messageOf, tolerate, within } from "@postern/protocol";
import { OWNER_LABEL } from "../../policy/specification.ts";
import { CALL_MS, type Cluster, statusOf } from "./cluster.ts";
import { Pod } from "./pod.ts";

const RETRY_MS = 1000;
const SLOW_MS = 5000;

/** This watcher's pods, from their creation until the cluster has forgotten them. */
export class Pods {
  readonly #cluster: Cluster;
  readonly #selector: string;
  readonly #notice: (message: string) => void;
  readonly #known = new Map<string, Pod>();
  readonly #removals = new Map<Pod, Promise<void>>();
  readonly #closed = new AbortController();

  constructor(cluster: Cluster, label: string, notice: (message: string) => void) {
    this.#cluster = cluster;
    this.#selector = `${OWNER_LABEL}=${label}`;
    this.#notice = notice;
    setMaxListeners(0, this.#closed.signal);
  }

  /** Begins to follow the pods, and removes what an earlier watcher left, but for the `spared` names. */
  async open(spared: string[]): Promise<void> {
    void this.#follow();
    for (const leftover of await this.#cluster.listPods(this.#selector)) {
      if (!spared.includes(leftover.metadata?.name ?? "")) this.remove(this.#add(leftover));
    }
  }

  /** Takes on a pod that `open` spared. Undefined when it is gone. */
  async adopt(name: string): Promise<Pod | undefined> {
    const state = await this.#cluster.readPod(name);
    return state && this.#add(state);
  }

  named(name: string): Pod | undefined {
    return this.#known.get(name);
  }

  /** Leaves it to the next watcher. */
  letGo(pod: Pod): void {
    this.#known.delete(pod.name);
  }

  async create(wanted: V1Pod): Promise<Pod> {
    // Known beforehand, since the watch can be quicker than the answer.
    const pod = this.#add(wanted);
    try {
      await this.#cluster.createPod(wanted);
      return pod;
    } catch (error) {
      // Unless it was plainly refused, it may have been created all the same.
      if ((statusOf(error) ?? 500) >= 500) this.remove(pod);
      else this.#known.delete(pod.name);
      throw error;
    }
  }

  /** Deletes it, trying for as long as the watcher runs. */
  remove(pod: Pod): void {
    if (this.#removals.has(pod) || !this.#known.has(pod.name)) return;
    const forget = () => {
      this.#removals.delete(pod);
      this.#known.delete(pod.name);
    };
    this.#removals.set(pod, this.#delete(pod).then(forget));
  }

  async close(): Promise<void> {
    for (const pod of this.#known.values()) this.remove(pod);
    const slow = setTimeout(this.#notice, SLOW_MS, "waiting for the cluster to delete the sandboxes' pods");
    await within(2 * CALL_MS, Promise.all(this.#removals.values())).catch(tolerate("timeout"));
    clearTimeout(slow);
    if (this.#known.size > 0) {
      const check = `kubectl get pods -n ${this.#cluster.namespace} -l ${this.#selector}`;
      this.#notice(`the cluster has not confirmed that every pod is gone; the next watcher removes them (${check})`);
    }
    this.#closed.abort();
  }

  #add(state: V1Pod): Pod {
    const pod = new Pod(this.#cluster, state);
    this.#known.set(pod.name, pod);
    return pod;
  }

  async #delete(pod: Pod): Promise<void> {
    const { signal } = this.#closed;
    for (let attempt = 0; !signal.aborted; attempt++) {
      try {
        if (!(await this.#cluster.deletePod(pod.name))) return pod.update(undefined);
        if (await pod.until(() => pod.gone, 6 * CALL_MS, signal)) return;
      } catch (error) {
        if (attempt === 0 && !signal.aborted) this.#notice(`${messageOf(error)}; trying again`);
        await sleep(RETRY_MS * Math.min(attempt + 1, 5), 0, { signal }).catch(tolerate("ABORT_ERR"));
      }
    }
  }

  async #follow(): Promise<void> {
    const { signal } = this.#closed;
    const changed = (type: string, state: V1Pod) => {
      const pod = this.#known.get(state.metadata?.name ?? "");
      pod?.update(state);
      if (type === "DELETED") pod?.update(undefined);
    };
    while (!signal.aborted) {
      await this.#cluster.watchPods(this.#selector, changed, signal);
      await sleep(RETRY_MS, 0, { signal }).catch(tolerate("ABORT_ERR"));
    }
  }
}
