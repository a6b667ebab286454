import type { V1Pod } from "@kubernetes/client-node";
import { debugFailure, PosternError } from "@postern/protocol";
import type { Settings } from "@postern/settings";
import type { Cluster } from "./cluster.ts";
import { isRunning, mainOf, said, serviceFailure, startFailure, unscheduled } from "./pod-status.ts";

// The watch is a hint. It misses what happens while it reconnects, and can hang unnoticed.
const POLL_MS = 3000;
const MOST_FAILED_POLLS = 2;

type Patience = Pick<Settings["kubernetes"], "scheduleTimeoutMs" | "startTimeoutMs">;

/** What is known of one pod, and ways to wait for more. */
export class Pod {
  readonly name: string;
  /** The last that was seen of it. */
  state: V1Pod;
  gone = false;
  readonly #cluster: Cluster;
  readonly #waiters = new Set<() => void>();

  constructor(cluster: Cluster, state: V1Pod) {
    this.#cluster = cluster;
    this.state = state;
    this.name = state.metadata?.name ?? "";
  }

  /** Undefined means that the cluster no longer has it. */
  update(state: V1Pod | undefined): void {
    if (state) this.state = state;
    else this.gone = true;
    for (const look of this.#waiters) look();
  }

  /** Calls `look` now, and at each change until `over`. */
  onUpdate(look: () => void, over: AbortSignal): void {
    this.#waiters.add(look);
    over.addEventListener("abort", () => this.#waiters.delete(look));
    look();
  }

  async refresh(): Promise<void> {
    const before = this.state;
    const read = await this.#cluster.readPod(this.name);
    if (this.state === before) this.update(read);
  }

  /** The first truthy value of `test`, or undefined after `withinMs`. Rejects when the API server stays away. */
  until<T>(test: () => T, withinMs: number, signal?: AbortSignal): Promise<T | undefined> {
    const over = new AbortController();
    return new Promise<T | undefined>((resolve, reject) => {
      signal?.throwIfAborted();
      signal?.addEventListener("abort", () => reject(signal.reason), over);
      let failures = 0;
      const look = () => {
        const value = test();
        if (value) resolve(value);
      };
      const poll = () =>
        this.refresh().then(
          () => {
            failures = 0;
          },
          (error) => ++failures >= MOST_FAILED_POLLS && reject(error),
        );
      const timers = [setInterval(poll, POLL_MS), setTimeout(() => resolve(undefined), withinMs)];
      over.signal.addEventListener("abort", () => {
        for (const timer of timers) clearTimeout(timer);
      });
      this.onUpdate(look, over.signal);
    }).finally(() => over.abort());
  }

  /** Resolves once its container runs. Otherwise throws `engine_unavailable`, with the cluster's reason. */
  async started({ scheduleTimeoutMs, startTimeoutMs }: Patience, signal?: AbortSignal): Promise<void> {
    const fail = (fault: string) => new PosternError("engine_unavailable", `pod ${this.name} ${fault}`);
    const failure = () =>
      serviceFailure(this.state) ?? startFailure(this.state) ?? (this.gone ? "it was deleted" : undefined);
    const end = performance.now() + startTimeoutMs;
    if (!(await this.until(() => failure() || !unscheduled(this.state), scheduleTimeoutMs, signal))) {
      throw fail(`got no node within kubernetes.scheduleTimeoutMs (${scheduleTimeoutMs}): ${unscheduled(this.state)}`);
    }
    if (!(await this.until(() => failure() || isRunning(this.state), Math.max(1, end - performance.now()), signal))) {
      throw fail(`did not start within kubernetes.startTimeoutMs (${startTimeoutMs}): ${await this.#holdUp()}`);
    }
    const fault = failure();
    if (fault) throw typeof fault === "string" ? fail(`could not start: ${fault}`) : fault;
  }

  async #holdUp(): Promise<string> {
    const warning = (await this.#cluster.warningsAbout(this.name).catch(debugFailure("listing events")))?.at(-1);
    return said(warning ?? mainOf(this.state)?.state?.waiting ?? { message: "its node is silent" });
  }
}
