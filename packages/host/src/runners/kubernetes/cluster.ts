import type { EventEmitter } from "node:events";
import { STATUS_CODES } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { CoreV1Event, V1Pod } from "@kubernetes/client-node";
import { createConfiguration } from "@kubernetes/client-node/dist/gen/configuration.js";
import { ServerConfiguration } from "@kubernetes/client-node/dist/gen/servers.js";
import { ObjectAuthorizationV1Api, ObjectCoreV1Api } from "@kubernetes/client-node/dist/gen/types/ObjectParamAPI.js";
import { Watch } from "@kubernetes/client-node/dist/watch.js";
import { WebSocketHandler } from "@kubernetes/client-node/dist/web-socket-handler.js";
import { clip, debugFailure, messageOf, PosternError, printable, within } from "@postern/protocol";
import { type Credentials, loadCredentials } from "./kubeconfig.ts";

export const CALL_MS = 10_000;
/** A conflict, as over a quota's count, and too many requests. Neither call has had any effect. */
const PASSING = [409, 429];
const PAUSES_MS = [100, 300, 1000, 2000];

/** The part of a `ws` socket that is used here. */
export interface AttachSocket extends EventEmitter {
  readonly bufferedAmount: number;
  send(data: Buffer, sent?: () => void): void;
  terminate(): void;
}

/** A call that failed. `status` is absent when the server gave no answer. */
class ClusterError extends PosternError {
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(status === 403 || status === 422 ? "denied" : "engine_unavailable", message);
    this.status = status;
  }
}

export const statusOf = (error: unknown): number | undefined => (error as ClusterError).status;

function reasonIn(body: unknown): string {
  try {
    return String((typeof body === "string" ? JSON.parse(body) : body).message);
  } catch (error) {
    return debugFailure("reading the cluster's reason")(error) ?? String(body);
  }
}

const unlessMissing = (error: unknown): undefined => {
  if (statusOf(error) !== 404) throw error;
};

/** The calls that the runner makes, in one namespace. Each try ends within CALL_MS, and fails with a ClusterError. */
export class Cluster {
  readonly credentials: Credentials;
  readonly server: string;
  readonly namespace: string;
  /** The namespace that the credentials name. */
  readonly ownNamespace: string;
  readonly #core: ObjectCoreV1Api;
  readonly #authorization: ObjectAuthorizationV1Api;

  constructor({ context, namespace }: { context?: string | undefined; namespace?: string | undefined }) {
    this.credentials = loadCredentials(context);
    const { config } = this.credentials;
    this.server = config.getCurrentCluster()?.server ?? "";
    this.ownNamespace = config.getContextObject(config.getCurrentContext())?.namespace?.trim() || "default";
    this.namespace = namespace ?? this.ownNamespace;
    const configuration = createConfiguration({
      baseServer: new ServerConfiguration(this.server, {}),
      authMethods: { default: config },
      promiseMiddleware: [
        {
          async pre(request) {
            request.setSignal(AbortSignal.timeout(CALL_MS + 1));
            return request;
          },
          post: async (response) => response,
        },
      ],
    });
    this.#core = new ObjectCoreV1Api(configuration);
    this.#authorization = new ObjectAuthorizationV1Api(configuration);
  }

  async may(verb: string, path: string): Promise<boolean> {
    const [resource, subresource] = path.split("/");
    const body = { spec: { resourceAttributes: { namespace: this.namespace, verb, resource, subresource } } };
    const review = await this.#call("say what is allowed", () =>
      this.#authorization.createSelfSubjectAccessReview({ body }),
    );
    return review.status?.allowed === true;
  }

  async hasClaim(name: string): Promise<boolean> {
    const reading = () => this.#core.readNamespacedPersistentVolumeClaim({ namespace: this.namespace, name });
    return (await this.#call("show a claim", reading).catch(unlessMissing)) !== undefined;
  }

  createPod(body: V1Pod): Promise<V1Pod> {
    return this.#call("create the pod", () => this.#core.createNamespacedPod({ namespace: this.namespace, body }));
  }

  readPod(name: string): Promise<V1Pod | undefined> {
    const reading = () => this.#core.readNamespacedPod({ namespace: this.namespace, name });
    return this.#call("show the pod", reading).catch(unlessMissing);
  }

  async listPods(labelSelector: string): Promise<V1Pod[]> {
    const listing = () => this.#core.listNamespacedPod({ namespace: this.namespace, labelSelector });
    return (await this.#call("list pods", listing)).items;
  }

  /** With no grace at all the pod would leave the API before its processes had ended. */
  async deletePod(name: string): Promise<V1Pod | undefined> {
    const deleting = () => this.#core.deleteNamespacedPod({ namespace: this.namespace, name, gracePeriodSeconds: 1 });
    return this.#call("delete the pod", deleting).catch(unlessMissing);
  }

  async warningsAbout(pod: string): Promise<CoreV1Event[]> {
    const fieldSelector = `involvedObject.name=${pod},type=Warning`;
    const listing = () => this.#core.listNamespacedEvent({ namespace: this.namespace, fieldSelector });
    return (await this.#call("list events", listing)).items;
  }

  logOf(name: string, container: string): Promise<string> {
    const question = { namespace: this.namespace, name, container, tailLines: 50, limitBytes: 64 * 1024 };
    return this.#call("show a log", () => this.#core.readNamespacedPodLog(question));
  }

  /** Reports changes until the server or `signal` ends the watch. Never rejects. */
  watchPods(labelSelector: string, changed: (type: string, pod: V1Pod) => void, signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const path = `/api/v1/namespaces/${this.namespace}/pods`;
      let stop = () => {};
      const done = () => {
        signal.removeEventListener("abort", done);
        stop();
        resolve();
      };
      signal.addEventListener("abort", done);
      new Watch(this.credentials.config).watch(path, { labelSelector }, changed, done).then((watch) => {
        stop = () => watch.abort();
        if (signal.aborted) stop();
      }, done);
    });
  }

  /** The client's own Attach wraps this in streams that have no back-pressure. With `command`, it is a new process's. */
  attach(
    pod: string,
    container: string,
    received: (stream: number, chunk: Buffer) => void,
    command?: string[],
  ): Promise<AttachSocket> {
    const query = new URLSearchParams({ container, stdin: "true", stdout: "true", stderr: "true" });
    for (const word of command ?? []) query.append("command", word);
    const path = `/api/v1/namespaces/${this.namespace}/pods/${pod}/${command ? "exec" : "attach"}?${query}`;
    const connecting: Promise<AttachSocket> = new WebSocketHandler(this.credentials.config).connect(
      path,
      null,
      (stream, chunk) => {
        received(stream, chunk);
        return true;
      },
    );
    return this.#attempt("attach to the pod", connecting).catch((error) => {
      connecting.then((late) => late.terminate()).catch(debugFailure("attaching to a pod"));
      throw error;
    });
  }

  async #call<T>(what: string, call: () => Promise<T>): Promise<T> {
    for (let retries = 0; ; retries++) {
      try {
        return await this.#attempt(what, call());
      } catch (error) {
        const pause = PAUSES_MS[retries];
        if (pause === undefined || !PASSING.includes(statusOf(error) ?? 0)) throw error;
        await sleep(pause * (1 + Math.random()));
      }
    }
  }

  async #attempt<T>(what: string, call: Promise<T>): Promise<T> {
    try {
      return await within(CALL_MS, call);
    } catch (error) {
      const { code, body, message } = Object(error);
      if (typeof code === "number" && code >= 100) {
        const reason = body === undefined ? STATUS_CODES[code] : reasonIn(body);
        throw new ClusterError(`the cluster would not ${what}: ${printable(clip(`${reason}`, 1000))}`, code);
      }
      const cause = printable(clip(message ?? messageOf(error), 500).replace(/^request to \S+ failed, reason: /, ""));
      throw new ClusterError(`the API server at ${this.server} could not be reached to ${what} (${cause})`);
    }
  }
}
