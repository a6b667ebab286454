import { once } from "node:events";
import { asPosternError, debugFailure, PosternError } from "@postern/protocol";
import type { Service } from "@postern/settings";
import { type Guest, Output } from "../../link/guest.ts";
import type { SandboxSpec } from "../../policy/specification.ts";
import { containedGuest } from "../../runtime/container.ts";
import type { StartedService } from "../services.ts";
import { CALL_MS, type Cluster } from "./cluster.ts";
import type { Pod } from "./pod.ts";
import { OLDEST_SPARE_MS, serviceContainer } from "./pod-spec.ts";
import { disruption, endOf, hasEnded, serviceEnd } from "./pod-status.ts";
import type { PodStream } from "./pod-stream.ts";
import type { Pods } from "./pods.ts";

// A pod's status trails the end of its stream.
const STATUS_MS = 5000;
/** The stream on which the kubelet says how a command ended. */
const STATUS = 3;

/** A guest in a pod that is running and attached. */
export function podGuest(pods: Pods, pod: Pod, stream: PodStream, spec: SandboxSpec): Guest {
  const born = performance.now();
  let killed = false;
  let unreachable = false;

  async function whyEnded(how: "closed" | "silent"): Promise<PosternError> {
    const lost = (message: string) => new PosternError("sandbox_lost", message);
    if (killed) return lost("the sandbox was removed");
    try {
      if (!disruption(pod.state)) await pod.refresh();
      const known = () =>
        endOf(pod.state, stream.output.lastWords) ?? (pod.gone && lost("the sandbox's pod was deleted"));
      const reason = await pod.until(known, how === "closed" ? STATUS_MS : 1);
      const fault = how === "closed" ? "was cut" : "went silent";
      return reason || lost(`the connection to pod ${pod.name} on node ${pod.state.spec?.nodeName} ${fault}`);
    } catch (error) {
      unreachable = true;
      const { message } = asPosternError(error, "engine_unavailable");
      return new PosternError(
        "engine_unavailable",
        `the connection to the cluster was lost during the run: ${message}`,
      );
    }
  }

  return {
    ...containedGuest(spec, {}, false),
    outdated: async () => performance.now() - born > OLDEST_SPARE_MS,
    read(listener) {
      stream.listener = listener;
    },
    write: (header, payload) => stream.write(header, payload),
    ended: stream.ended.then(whyEnded),
    lasting: {
      handle: pod.name,
      letGo() {
        killed = true;
        stream.close();
        pods.letGo(pod);
      },
    },
    async kill() {
      killed = true;
      stream.close();
      pods.remove(pod);
      // A guest can close its stream and live on, so only the node's word counts.
      const ended = () => pod.gone || hasEnded(pod.state);
      if (!unreachable) await pod.until(ended, CALL_MS).catch(debugFailure("waiting for a pod to end"));
      return ended();
    },
  };
}

async function check(cluster: Cluster, pod: string, container: string, command: string[], signal: AbortSignal) {
  const [output, status] = [new Output(), new Output()];
  const received = (stream: number, chunk: Buffer) => (stream === STATUS ? status : output).add(chunk);
  const socket = await cluster.attach(pod, container, received, command);
  await once(socket, "close", { signal }).finally(() => socket.terminate());
  return /"status": ?"Success"/.test(status.text) ? undefined : output.text.trim() || status.text;
}

/** A service as the sidecar that its pod has. A pod's image cannot be read, so only its settings say when it is ready. */
export function podService(cluster: Cluster, pod: Pod, { name, ready }: Service, lost: AbortSignal): StartedService {
  const container = serviceContainer(name);
  const end = () => serviceEnd(pod.state, container);
  return {
    name,
    ports: ready.port ? [ready.port] : [],
    command: ready.command,
    check: (command, signal) => check(cluster, pod.name, container, command, signal),
    ended: new Promise((resolve) => pod.onUpdate(() => end() && resolve(end()?.how ?? ""), lost)),
    output: async () =>
      end()?.output || ((await cluster.logOf(pod.name, container).catch(debugFailure("reading a log"))) ?? ""),
  };
}
