import { randomUUID } from "node:crypto";
import { Agent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import type { Socket } from "node:net";
import { awakeTimeout, codeOf, debugFailure, messageOf, PosternError, printable } from "@postern/protocol";
import Docker from "dockerode";
import { adviceFor, findEndpoint } from "./endpoint.ts";
import { AttachAgent, SocketAgent } from "./http-agents.ts";
import { noAnswer, PendingCalls } from "./pending-calls.ts";

/** For an answer that begins and then stalls. `PendingCalls` ends the wait for one that never begins. */
const STALLED_MS = 70_000;
const PING_WITHIN_MS = 3000;

const plainAgent = ({ protocol }: Docker.DockerOptions) => (protocol === "https" ? new HttpsAgent() : new Agent());

export const statusOf = (error: unknown): number | undefined => (error as { statusCode?: number }).statusCode;

/** What an engine says of itself. */
export interface EngineInfo {
  ServerVersion: string;
  Architecture: string;
  KernelVersion: string;
  OperatingSystem?: string;
  DockerRootDir?: string;
  CgroupVersion?: string;
  DefaultRuntime?: string;
  NCPU: number;
  MemoryLimit: boolean;
  PidsLimit: boolean;
  CpuCfsQuota: boolean;
  SecurityOptions?: string[];
  Runtimes?: Record<string, unknown>;
  /** Podman 4 says so here, and not among its security options. */
  Rootless?: boolean;
  /** Only Podman has this. */
  BuildahVersion?: string;
}

/** Node's name for an architecture. Docker has the kernel's for itself, and Go's for images. */
export const architectureOf = (name: string): string =>
  ({ x86_64: "x64", amd64: "x64", aarch64: "arm64" })[name] ?? name;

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
  readonly #unpooled: Docker;
  readonly #attaching: Docker;

  /** `notice` is told when the engine keeps a call waiting. */
  constructor(
    signal: AbortSignal = new AbortController().signal,
    notice: (message: string) => void = debugFailure("the engine"),
  ) {
    const { url, options } = findEndpoint(process.env);
    this.signal = signal;
    this.url = url;
    this.socketPath = options.socketPath;
    this.calls = new PendingCalls({ url, notice, ping: () => this.ping().catch(debugFailure("pinging the engine")) });
    this.calls.closing = signal.aborted;
    signal.addEventListener("abort", () => {
      this.calls.closing = true;
    });
    const client = (agent: Agent, timeout?: number) =>
      new Docker({ ...options, agent, timeout } as Docker.DockerOptions);
    const pooled = () => (options.socketPath ? new SocketAgent(true) : plainAgent(options));
    this.patient = client(this.calls.follow(pooled(), true));
    this.docker = client(this.calls.follow(pooled()), STALLED_MS);
    this.#attaching = client(this.calls.follow(options.socketPath ? new AttachAgent() : plainAgent(options)));
    this.#unpooled = client(options.socketPath ? new SocketAgent(false) : plainAgent(options));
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

  info(): Promise<EngineInfo> {
    return this.#ask<EngineInfo>(this.docker, "/info", this.signal).catch((error) => {
      throw this.failure("describe itself", error);
    });
  }

  /** Asks on a new connection, since an engine that is shutting down still answers on its old ones. */
  async ping(): Promise<void> {
    const late = new AbortController();
    const callOff = awakeTimeout(PING_WITHIN_MS, () => late.abort());
    try {
      await this.#ask(this.#unpooled, "/_ping", late.signal);
    } catch (error) {
      throw late.signal.aborted ? noAnswer(this.url) : this.failure("answer a ping", error);
    } finally {
      callOff();
      this.calls.noteSilence(late.signal.aborted);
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

  #hijack(path: string, body: string): Promise<Socket> {
    const call = {
      path,
      method: "POST",
      file: Buffer.from(body),
      headers: { "Content-Type": "application/json" },
      hijack: true,
      isStream: true,
      statusCodes: { 101: true, 200: true },
    };
    return new Promise((resolve, reject) => {
      this.#attaching.modem.dial(call, (error, socket) =>
        error ? reject(error) : resolve((socket as Socket).setTimeout(0)),
      );
    });
  }

  /** Kills and removes a container. Returns whether it is sure to run no more. */
  async remove(id: string): Promise<boolean> {
    const container = this.docker.getContainer(id);
    try {
      // Podman's forced removal starts with TERM and waits.
      await container.kill().catch(debugFailure("killing a container"));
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

  #ask<T>({ modem }: Docker, path: string, abortSignal: AbortSignal): Promise<T> {
    const call = { path, method: "GET", abortSignal, statusCodes: { 200: true } };
    return new Promise((resolve, reject) => {
      modem.dial(call, (error, answer) => (error ? reject(error) : resolve(answer as T)));
    });
  }
}
