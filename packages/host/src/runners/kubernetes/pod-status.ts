import type { V1ContainerStatus, V1Pod } from "@kubernetes/client-node";
import { clip, PosternError, printable } from "@postern/protocol";
import { lastLines } from "../services.ts";
import { CONTAINER, CONTROL_CONTAINER, SERVICE_PREFIX } from "./pod-spec.ts";

const EXIT_KILLED = 137;
const HOPELESS = /^(ErrImage\w+|ImagePullBackOff|InvalidImageName|(Create|Run)Container\w*Error)$/;

/** The cluster's own words. */
export const said = ({ reason, message }: { reason?: string; message?: string }): string =>
  printable(clip([reason, message?.trim()].filter(Boolean).join(": "), 1000));

/** An admission hook may add a sidecar, and statuses are sorted by name. */
export const mainOf = (pod: V1Pod): V1ContainerStatus | undefined =>
  pod.status?.containerStatuses?.find(({ name }) => name === CONTAINER || name === CONTROL_CONTAINER);

const condition = (pod: V1Pod, type: string, status: string) =>
  pod.status?.conditions?.find((found) => found.type === type && found.status === status);

export const isRunning = (pod: V1Pod): boolean => mainOf(pod)?.state?.running !== undefined;

export const hasEnded = (pod: V1Pod): boolean =>
  mainOf(pod)?.state?.terminated !== undefined || pod.status?.phase === "Failed" || pod.status?.phase === "Succeeded";

/** Why the cluster took the pod away, if it did. */
export function disruption(pod: V1Pod): string | undefined {
  const target = condition(pod, "DisruptionTarget", "True");
  if (pod.status?.reason) return said(pod.status);
  if (target) return said(target);
  return pod.metadata?.deletionTimestamp ? "it was deleted" : undefined;
}

/** How a service has ended before its sandbox. The kubelet starts a sidecar again, and then has this as its last state. */
export function serviceEnd(pod: V1Pod, container: string): { how: string; output: string } | undefined {
  const status = pod.status?.initContainerStatuses?.find(({ name }) => name === container);
  const end = status?.state?.terminated ?? status?.lastState?.terminated;
  if (!end || hasEnded(pod) || disruption(pod)) return undefined;
  const how = end.reason === "OOMKilled" ? "passed limits.memoryBytes" : `ended with exit ${end.exitCode}`;
  return { how, output: end.message ?? "" };
}

/** A sidecar that cannot stay up keeps the sandbox's own container from starting. */
export function serviceFailure(pod: V1Pod): PosternError | undefined {
  for (const { name: container } of pod.status?.initContainerStatuses ?? []) {
    const end = container.startsWith(SERVICE_PREFIX) && serviceEnd(pod, container);
    const name = container.slice(SERVICE_PREFIX.length);
    if (!end) continue;
    const message = `service ${name} ${end.how} before it was ready${lastLines("its last lines", end.output)}`;
    return new PosternError("service_failed", message);
  }
  return undefined;
}

/** Why a pod will never run, if that is certain. */
export function startFailure(pod: V1Pod): string | undefined {
  for (const { state } of [...(pod.status?.initContainerStatuses ?? []), mainOf(pod) ?? {}] as V1ContainerStatus[]) {
    if (state?.waiting && HOPELESS.test(state.waiting.reason ?? "")) return said(state.waiting);
    if (state?.terminated?.exitCode)
      return disruption(pod) ?? `${said(state.terminated)} (exit ${state.terminated.exitCode})`;
  }
  return disruption(pod) ?? (hasEnded(pod) ? "it ended at once" : undefined);
}

/** Why a pod has no node yet. Undefined when it has one. */
export function unscheduled(pod: V1Pod): string | undefined {
  if (pod.spec?.nodeName) return undefined;
  return said(condition(pod, "PodScheduled", "False") ?? { message: "no scheduler has looked at it" });
}

/** Why a pod that ran has stopped. Undefined while its status does not show that. */
export function endOf(pod: V1Pod, lastWords: string): PosternError | undefined {
  const taken = disruption(pod);
  if (taken) return new PosternError("sandbox_lost", `the cluster ended the sandbox's pod: ${taken}`);
  const end = mainOf(pod)?.state?.terminated;
  if (!end) return undefined;
  // The reason stays from any earlier kill of a child.
  if (end.reason === "OOMKilled" && end.exitCode === EXIT_KILLED) {
    return new PosternError("out_of_memory", "the sandbox passed limits.memoryBytes (OOMKilled)");
  }
  return new PosternError("sandbox_lost", `the sandbox's guest ended (exit ${end.exitCode})${lastWords}`);
}
