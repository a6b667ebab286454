import { asPosternError, debugFailure, HOME_DIR, PosternError, PROXY_PORT, WORK_DIR } from "@postern/protocol";
import type { Guest } from "../../link/guest.ts";
import { LOADER } from "../../runtime/runtime.ts";
import { CALL_MS } from "./cluster.ts";
import type { Pod } from "./pod.ts";
import { disruption, endOf, hasEnded } from "./pod-status.ts";
import type { PodStream } from "./pod-stream.ts";

// A pod's status trails the end of its stream.
const STATUS_MS = 5000;

export interface PodGuestParts {
  pod: Pod;
  stream: PodStream;
  /** The folder of the proxy's socket. */
  egress: string | undefined;
  remove(): void;
  letGo(): void;
}

/** A guest in a pod that is running and attached. */
export function podGuest({ pod, stream, egress, remove, letGo }: PodGuestParts): Guest {
  let killed = false;
  let unreachable = false;

  async function whyEnded(how: "closed" | "silent"): Promise<PosternError> {
    const lost = (message: string) => new PosternError("sandbox_lost", message);
    if (killed) return lost("the sandbox was removed");
    try {
      if (!disruption(pod.state)) await pod.refresh();
      const known = () =>
        endOf(pod.state, `${stream.lastWords}`) ?? (pod.gone && lost("the sandbox's pod was deleted"));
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
    hello: { work: WORK_DIR, home: HOME_DIR, env: {}, contained: true, ...(egress && { relay: { port: PROXY_PORT } }) },
    rehearsal: [LOADER, "--version"],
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
        letGo();
      },
    },
    async kill() {
      killed = true;
      stream.close();
      remove();
      // A guest can close its stream and live on, so only the node's word counts.
      const ended = () => pod.gone || hasEnded(pod.state);
      if (!unreachable) await pod.until(ended, CALL_MS).catch(debugFailure("waiting for a pod to end"));
      return ended();
    },
  };
}
