import { once } from "node:events";
import { debugFailure } from "@postern/protocol";
import type { Service } from "@postern/settings";
import { Output, type StartedService } from "../services.ts";
import type { Cluster } from "./cluster.ts";
import type { Pod } from "./pod.ts";
import { serviceContainer } from "./pod-spec.ts";
import { serviceEnd } from "./pod-status.ts";

/** The stream on which the kubelet says how a command ended. */
const STATUS = 3;

async function check(cluster: Cluster, pod: string, container: string, command: string[], signal: AbortSignal) {
  const [output, status] = [new Output(), new Output()];
  const received = (stream: number, chunk: Buffer) => (stream === STATUS ? status : output).add(chunk);
  const socket = await cluster.attach(pod, container, received, command);
  await once(socket, "close", { signal }).finally(() => socket.terminate());
  return /"status": ?"Success"/.test(`${status}`) ? undefined : `${output}`.trim() || `${status}`;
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
