import { debugFailure, HOME_DIR, NODE_PORT, PosternError, PROBE_EXIT, WORK_DIR } from "@postern/protocol";
import type { Guest } from "../../link/guest.ts";
import { GuestLink } from "../../link/guest-link.ts";
import { runtimeCommand } from "../../runtime/runtime.ts";
import { CheckListener, type Expectation } from "./check-listener.ts";
import type { Pod } from "./pod.ts";
import { hasEnded, startFailure } from "./pod-status.ts";

const SANDBOX_TRIES_MS = 1500;
const CONTROL_TRIES_MS = 10_000;
const ANSWER_MS = 60_000;

export interface CheckParts {
  /** The watcher's own. */
  addresses: string[];
  accepted: { allowVsock: boolean; allowNodeAccess: boolean };
  startSandbox(signal: AbortSignal): Promise<{ guest: Guest; pod: Pod }>;
  /** Lends a running pod with an open network, which runs the probe with these arguments. */
  withControl(probeArguments: string[], signal: AbortSignal, use: (pod: Pod) => Promise<void>): Promise<void>;
}

const refuse = (message: string) => new PosternError("denied", message);

function nodeAddresses({ state: { status } }: Pod): string[] {
  return status?.hostIPs?.flatMap(({ ip }) => ip ?? []) ?? (status?.hostIP ? [status.hostIP] : []);
}

async function trySandbox(
  { guest, pod }: { guest: Guest; pod: Pod },
  expected: Expectation,
  probeArguments: string[],
  { allowVsock, allowNodeAccess }: CheckParts["accepted"],
) {
  const node = allowNodeAccess ? [] : nodeAddresses(pod);
  const env: Record<string, string> = node.length > 0 ? { POSTERN_NODE: node.join() } : {};
  const link = new GuestLink(guest);
  try {
    await link.ask({ kind: "hello", work: WORK_DIR, home: HOME_DIR, env: {}, contained: true }, ANSWER_MS);
    const argv = [...runtimeCommand("probe.cjs"), ...probeArguments];
    const spawn = { kind: "spawn", argv, env, cwd: "/", inherit: false, stdin: false } as const;
    const { exit, message } = await link.ask(spawn, ANSWER_MS);
    if (expected.cameBy) {
      throw refuse(
        `a sandbox reached the watcher (${expected.cameBy}), so its network is open and nothing is served: apply kubernetes/network-policy.yaml under a network plugin that enforces it, or set "runtime" to a runtime class with no network`,
      );
    }
    if (exit === undefined || !Object.values(PROBE_EXIT).includes(exit)) {
      throw refuse(`isolation is not proven: the probe failed in the sandbox (${message ?? `exit ${exit}`})`);
    }
    if (exit === PROBE_EXIT.node) {
      throw refuse(
        `a sandbox reached its own node (${node.join(" or ")}, port ${NODE_PORT}), which a NetworkPolicy always permits: set "runtime" to a runtime class with no network, have the network plugin close the node, or accept this with kubernetes.allowNodeAccess`,
      );
    }
    if (exit === PROBE_EXIT.vsock && !allowVsock) {
      throw refuse(
        "a sandbox can create AF_VSOCK sockets, which no network rule covers: put kubernetes/node/postern-seccomp.json on the nodes and set kubernetes.seccompProfile, or accept this with kubernetes.allowVsock",
      );
    }
  } finally {
    void guest.kill();
  }
}

async function awaitControl(pod: Pod, expected: Expectation, addresses: string[], signal: AbortSignal) {
  const ended = pod.until(
    () => expected.cameBy || pod.gone || hasEnded(pod.state),
    CONTROL_TRIES_MS + ANSWER_MS,
    signal,
  );
  await Promise.race([expected.came, ended]);
  if (expected.cameBy) return;
  const crash = pod.state.status?.phase === "Failed" ? ` (${startFailure(pod.state)})` : "";
  throw refuse(
    `isolation is not proven: even a pod with an open network did not reach the watcher at ${addresses.join(" or ")}${crash}. Let pods labelled postern.role=control reach it, or set kubernetes.checkAddress`,
  );
}

/**
 * Proves that a real sandbox cannot reach a listener of the watcher's. Its silence means something only if the
 * listener can be reached at all, so a control pod must get through. Throws otherwise, and says why.
 */
export async function checkIsolation(parts: CheckParts, stopped: AbortSignal): Promise<void> {
  const { addresses } = parts;
  const listener = new CheckListener();
  const over = new AbortController();
  const signal = AbortSignal.any([over.signal, stopped]);
  const probe = ({ token }: Expectation, ms: number) => [token, `${ms}`, `${listener.port}`, ...addresses];
  const [inside, outside] = [listener.expect(), listener.expect()];
  let control: Promise<void> | undefined;
  try {
    await listener.listen(addresses);
    control = parts.withControl(probe(outside, CONTROL_TRIES_MS), signal, (pod) =>
      awaitControl(pod, outside, addresses, signal),
    );
    // The sandbox's failure is the more telling, so the control's waits its turn.
    control.catch(debugFailure("the control pod"));
    await trySandbox(await parts.startSandbox(signal), inside, probe(inside, SANDBOX_TRIES_MS), parts.accepted);
    await control;
  } finally {
    over.abort();
    listener.close();
    await control?.catch(debugFailure("the control pod"));
  }
}

/** A check that several starts wait for. It is stopped once every one of them has been. */
export class SharedCheck {
  readonly #stopper = new AbortController();
  readonly #done: Promise<void>;
  #waiting = 0;
  #ended = false;

  constructor(check: (signal: AbortSignal) => Promise<void>) {
    this.#done = check(this.#stopper.signal).finally(() => {
      this.#ended = true;
    });
  }

  /** A later start needs a check of its own. */
  get isOver(): boolean {
    return this.#ended || this.#stopper.signal.aborted;
  }

  async wait(signal: AbortSignal): Promise<void> {
    const leave = () => --this.#waiting === 0 && this.#stopper.abort(signal.reason);
    this.#waiting++;
    signal.addEventListener("abort", leave);
    if (signal.aborted) leave();
    await this.#done.finally(() => signal.removeEventListener("abort", leave));
  }
}
