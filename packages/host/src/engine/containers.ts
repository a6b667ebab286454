import type { Socket } from "node:net";
import { debugFailure, PosternError } from "@postern/protocol";
import type Docker from "dockerode";
import { Engine } from "./engine.ts";
import { demultiplexer } from "./http-agents.ts";
import { noAnswer } from "./pending-calls.ts";

const RETRY_MS = 1000;
const COPY_NOTICE_MS = 10_000;
const COPY_WITHIN_MS = 15 * 60_000;

export const OWNER_LABEL = "postern.owner";
/** On a container that belongs to a sandbox, and goes with it: the id of the sandbox's own. */
export const SANDBOX_LABEL = "postern.sandbox";

/** What every container needs that is driven through its stdio, and is to end when its stdin does. */
export const ATTACHED = {
  Entrypoint: [],
  WorkingDir: "/",
  Healthcheck: { Test: ["NONE"] },
  OpenStdin: true,
  StdinOnce: true,
  AttachStdin: true,
  AttachStdout: true,
  AttachStderr: true,
} satisfies Docker.ContainerCreateOptions;

export interface Running {
  id: string;
  /** The container's stdin. Closing it is the container's cue to exit. */
  socket: Socket;
  /** Resolves when the container's streams have ended. */
  closed: Promise<void>;
  /** Gives whether it is sure to run no more. With `leaveMs`, it first gets that long to exit by itself. */
  remove(leaveMs?: number): Promise<boolean>;
}

/** A kill has the engine start its OCI runtime once more, which an exit at the end of stdin does not. */
async function letLeave(socket: Socket, closed: Promise<void>, withinMs: number): Promise<void> {
  socket.end();
  const timer = setTimeout(() => socket.destroy(), withinMs);
  await closed;
  clearTimeout(timer);
}

/** Starts attached containers under one label, and sees to it that each is removed, also across an engine's restart. */
export class Containers {
  /** Adds to the message of a failed start. */
  advise = (message: string): string => message;
  /** Is called when the engine is told to start a container. */
  onStart = (): void => {};
  readonly #engine: Engine;
  readonly #label: string;
  readonly #notice: (message: string) => void;
  readonly #leftovers = new Set<string>();
  /** By a sandbox's id, those that belong to it. Each may rest on the ones before it. */
  readonly #members = new Map<string, string[]>();
  #serial = 0;
  #closed = false;
  readonly #prefix = `postern-${Math.random().toString(36).slice(2, 10)}`;
  #retry: NodeJS.Timeout | undefined;

  constructor(engine: Engine, label: string, notice: (message: string) => void) {
    this.#notice = notice;
    this.#engine = engine;
    this.#label = label;
  }

  /** Removes what an earlier owner of the label left, but for the sandboxes with a `spared` id. */
  async removeAbandoned(spared: string[]): Promise<void> {
    const { docker, signal, calls, url } = this.#engine;
    const filters = { label: [`${OWNER_LABEL}=${this.#label}`] };
    const found = await docker.listContainers({ all: true, filters, abortSignal: signal });
    const serialOf = ({ Names }: Docker.ContainerInfo) => Number(Names[0]?.split("-").at(-1));
    for (const { Id, Labels } of found.sort((one, other) => serialOf(one) - serialOf(other))) this.#enrol(Id, Labels);
    const sandboxes = new Set(found.map(({ Id, Labels }) => Labels[SANDBOX_LABEL] ?? Id));
    const removed = await Promise.all([...sandboxes].map((id) => spared.includes(id) || this.#removeWhole(id, id)));
    if (removed.includes(false) && calls.silent) throw noAnswer(url);
  }

  /** Attaches before it starts, so that no output and no early exit is missed. */
  async start(
    options: Docker.ContainerCreateOptions,
    stdout: (chunk: Buffer) => void,
    stderr: (chunk: Buffer) => void,
  ): Promise<Running> {
    // A name is known before the engine answers, so a container whose creation was cut short can still be removed.
    const name = `${this.#prefix}-${this.#serial++}`;
    this.#enrol(name, options.Labels);
    let attached: Socket | undefined;
    try {
      const container = await this.#create(name, options);
      attached = await this.#engine.attach(container.id);
      const running = this.#running(container.id, name, attached.on("data", demultiplexer(stdout, stderr)));
      this.onStart();
      await container.start();
      return running;
    } catch (error) {
      attached?.destroy();
      await this.#remove(name);
      const { code, message } = this.#engine.failure("start a container", error);
      throw new PosternError(code, this.advise(message), { cause: error });
    }
  }

  /** Takes over a running container through a command started in it. If that fails, the container is removed. */
  async join(
    id: string,
    command: string[],
    stdout: (chunk: Buffer) => void,
    stderr: (chunk: Buffer) => void,
  ): Promise<Running> {
    try {
      const socket = await this.#engine.exec(id, command);
      return this.#running(id, id, socket.on("data", demultiplexer(stdout, stderr)));
    } catch (error) {
      await this.#removeWhole(id, id);
      throw this.#engine.failure("enter its container", error);
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#retry);
    if (!this.#engine.calls.silent) await Promise.all([...this.#leftovers].map((name) => this.#remove(name)));
    if (this.#leftovers.size === 0) return;
    const check = `docker ps --all --filter label=${OWNER_LABEL}=${this.#label}`;
    this.#notice(`the engine has not confirmed that every container is gone: once it answers, see \`${check}\``);
  }

  #create(name: string, options: Docker.ContainerCreateOptions): Promise<Docker.Container> {
    // Given as one object, the whole body would also be encoded into the address.
    const call = { _query: { name }, _body: options } as typeof options;
    if (options.HostConfig?.UsernsMode !== "keep-id") return this.#engine.docker.createContainer(call);
    const slow = setTimeout(
      this.#notice,
      COPY_NOTICE_MS,
      "Podman is copying the image for this user, which it does once",
    );
    const abortSignal = AbortSignal.timeout(COPY_WITHIN_MS);
    return this.#engine.patient.createContainer({ ...call, abortSignal }).finally(() => clearTimeout(slow));
  }

  #running(id: string, name: string, socket: Socket): Running {
    socket.on("error", debugFailure("a container's stream"));
    const closed = new Promise<void>((resolve) => socket.on("end", resolve).on("close", resolve));
    const remove = async (leaveMs = 0) => {
      if (leaveMs > 0) await letLeave(socket, closed, leaveMs);
      socket.destroy();
      return this.#removeWhole(id, name);
    };
    return { id, socket, closed, remove };
  }

  #enrol(name: string, labels: Record<string, string> = {}): void {
    const sandbox = labels[SANDBOX_LABEL];
    if (sandbox) this.#members.set(sandbox, [...(this.#members.get(sandbox) ?? []), name]);
  }

  /** Podman removes no container while another one has its network or its processes. */
  async #removeWhole(id: string, name: string): Promise<boolean> {
    const [first, ...rest] = this.#members.get(id) ?? [];
    this.#members.delete(id);
    if (first) await Promise.all(rest.map((member) => this.#remove(member))).then(() => this.#remove(first));
    return this.#remove(name);
  }

  async #remove(name: string): Promise<boolean> {
    this.#leftovers.delete(name);
    if (await this.#engine.remove(name)) return true;
    this.#leftovers.add(name);
    if (this.#closed) return false;
    this.#retry ??= setTimeout(() => {
      this.#retry = undefined;
      for (const leftover of [...this.#leftovers]) void this.#remove(leftover);
    }, RETRY_MS).unref();
    return false;
  }
}

/** Removes every container that carries the label. Throws when the engine does not answer. */
export function removeContainers(label: string): Promise<void> {
  const engine = new Engine();
  engine.calls.closing = true;
  return new Containers(engine, label, debugFailure("removing containers")).removeAbandoned([]);
}
