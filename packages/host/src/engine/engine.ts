import { randomUUID } from "node:crypto";
import type { Socket } from "node:net";
import { codeOf, debugFailure, messageOf, PosternError, printable } from "@postern/protocol";
import Docker from "dockerode";
import { adviceFor, findEndpoint } from "./endpoint.ts";
import { agentFor, askEngine } from "./http-agents.ts";
import { noAnswer, PendingCalls } from "./pending-calls.ts";
import type { EngineInfo } from "./traits.ts";

/** For an answer that begins and then stalls. `PendingCalls` ends the wait for one that never begins. */
const STALLED_MS = 70_000;

export const statusOf = (error: unknown): number | undefined => (error as { statusCode?: number }).statusCode;

/** A Docker or Podman engine, with the calls that dockerode gets wrong or leaves without a deadline. */
export class Engine {
  readonly url: string;
  readonly socketPath: string | undefined;
  /** Ends pulls, builds and questions. Calls that create or remove a container are seen through while the engine answers. */
  readonly signal: AbortSignal;
  /** For calls that stream, and may rightly be silent for long. */
  readonly patient: Docker;
  readonly docker: Docker;
  readonly calls: PendingCalls;
  /** Is told when the engine keeps a call waiting, and how pulls and builds go. */
  readonly notice: (message: string) => void;
  readonly #options: Docker.DockerOptions;
  readonly #attaching: Docker;

  constructor(
    signal: AbortSignal = new AbortController().signal,
    notice: Engine["notice"] = debugFailure("the engine"),
  ) {
    const { url, options } = findEndpoint(process.env);
    this.signal = signal;
    this.notice = notice;
    this.url = url;
    this.socketPath = options.socketPath;
    this.#options = options;
    this.calls = new PendingCalls(this);
    const client = (use: "calls" | "stream", patient: boolean, timeout?: number) => {
      const agent = this.calls.follow(agentFor(options, use), patient);
      return new Docker({ ...options, agent, timeout } as Docker.DockerOptions);
    };
    this.patient = client("calls", true);
    this.docker = client("calls", false, STALLED_MS);
    this.#attaching = client("stream", false);
  }

  /** The error for a call that failed, whether the engine refused or never answered. */
  failure(doing: string, error: unknown): PosternError {
    if (error instanceof PosternError) return error;
    if (this.signal.aborted) return new PosternError("interrupted", `stopped before the engine could ${doing}`);
    if (statusOf(error)) {
      const said = printable(
        messageOf(error)
          .replace(/^\(HTTP code \d+\) [^-]*- /, "")
          .trim(),
      );
      return new PosternError("engine_unavailable", `the engine could not ${doing}: ${said}`, { cause: error });
    }
    const wayOut = adviceFor(codeOf(error), process.env);
    const message = `no engine answers at ${this.url} (${codeOf(error) ?? messageOf(error)}): ${wayOut}`;
    return new PosternError("engine_unavailable", message, { cause: error });
  }

  /** A handler that throws the `failure`. */
  failed(doing: string): (error: unknown) => never {
    return (error) => {
      throw this.failure(doing, error);
    };
  }

  /** For a call that dockerode lacks, or gets wrong. */
  dial<T>(call: { path: string; [option: string]: unknown }, { modem } = this.docker): Promise<T> {
    const whole = { method: "GET", statusCodes: { 101: true, 200: true }, ...call };
    return new Promise((resolve, reject) => {
      modem.dial(whole, (error, answer) => (error ? reject(error) : resolve(answer as T)));
    });
  }

  info(): Promise<EngineInfo> {
    return this.dial<EngineInfo>({ path: "/info", abortSignal: this.signal }).catch(this.failed("describe itself"));
  }

  async ping(): Promise<void> {
    let isSilent = false;
    try {
      await askEngine(this.#options, "/_ping");
    } catch (error) {
      isSilent = codeOf(error) === "timeout";
      throw isSilent ? noAnswer(this.url) : this.failure("answer a ping", error);
    } finally {
      this.calls.noteSilence(isSilent);
    }
  }

  /**
   * dockerode's own attach sends its options as a body, which ends up in the container's stdin.
   * Podman would take Ctrl-P and Ctrl-Q out of that stdin, unless it is given no detach keys.
   * A chunk of the socket's `data` may be reused after the call.
   */
  attach(id: string): Promise<Socket> {
    return this.#hijack(`/containers/${id}/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys=&`, "");
  }

  /** Like `attach`, but to a new process in a running container, confined as that is. */
  async exec(id: string, command: string[]): Promise<Socket> {
    const streams = { AttachStdin: true, AttachStdout: true, AttachStderr: true };
    // Here Podman takes none to mean the usual two, so it gets a sequence that will not come.
    const DetachKeys = ["ctrl-^", ...randomUUID().replaceAll("-", "")].join();
    const exec = await this.docker.getContainer(id).exec({ ...streams, Cmd: command, DetachKeys });
    return this.startExec(exec.id);
  }

  startExec(id: string): Promise<Socket> {
    return this.#hijack(`/exec/${id}/start?`, JSON.stringify({ Detach: false, Tty: false }));
  }

  async #hijack(path: string, body: string): Promise<Socket> {
    const headers = { "Content-Type": "application/json" };
    const call = { path, method: "POST", file: Buffer.from(body), headers, hijack: true, isStream: true };
    return (await this.dial<Socket>(call, this.#attaching)).setTimeout(0);
  }

  /** Kills and removes a container. Returns whether it is sure to run no more. `hadExited` hears that sooner. */
  async remove(id: string, hadExited?: () => void): Promise<boolean> {
    const container = this.docker.getContainer(id);
    try {
      // Podman's forced removal starts with TERM and waits.
      await container
        .kill()
        .catch((error) => (statusOf(error) === 409 ? hadExited?.() : debugFailure("killing a container")(error)));
      await container.remove({ force: true, v: true });
      return true;
    } catch (error) {
      if (statusOf(error) === undefined) return false;
      const waited = await container
        .wait({ condition: "removed", abortSignal: AbortSignal.timeout(10_000) })
        .then(() => 404, statusOf);
      return waited === 404;
    }
  }
}
