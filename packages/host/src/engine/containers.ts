import type { Socket } from "node:net";
import { debugFailure } from "@postern/protocol";
import type Docker from "dockerode";
import { Output } from "../link/guest.ts";
import { OWNER_LABEL } from "../policy/specification.ts";
import { Engine } from "./engine.ts";
import { demultiplexer } from "./http-agents.ts";
import { noAnswer } from "./pending-calls.ts";

const RETRY_MS = 1000;
const COPY_NOTICE_MS = 10_000;
const COPY_WITHIN_MS = 15 * 60_000;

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
  /** Its stderr, and its stdout until that is `read`. */
  output: Output;
  read(listener: (chunk: Buffer) => void): void;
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
  /** Is called when the engine is told to start a container. */
  onStart = (): void => {};
  readonly #engine: Engine;
  readonly #label: string;
  readonly #leftovers = new Set<string>();
  readonly #removals = new Set<Promise<void>>();
  /** By a sandbox's id, those that belong to it. Each may rest on the ones before it. */
  readonly #members = new Map<string, string[]>();
  #serial = 0;
  #closed = false;
  readonly #prefix = `postern-${Math.random().toString(36).slice(2, 10)}`;
  #retry: NodeJS.Timeout | undefined;

  constructor(engine: Engine, label: string) {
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
  async start(options: Docker.ContainerCreateOptions): Promise<Running> {
    // A name is known before the engine answers, so a container whose creation was cut short can still be removed.
    const name = `${this.#prefix}-${this.#serial++}`;
    this.#enrol(name, options.Labels);
    let attached: Socket | undefined;
    try {
      const container = await this.#create(name, {
        ...options,
        Labels: { ...options.Labels, [OWNER_LABEL]: this.#label },
      });
      attached = await this.#engine.attach(container.id);
      const running = this.#running(container.id, name, attached);
      this.onStart();
      await container.start();
      return running;
    } catch (error) {
      attached?.destroy();
      await this.#remove(name);
      throw this.#engine.failure("start a container", error);
    }
  }

  /** Takes over a running container through a command started in it. If that fails, the container is removed. */
  async join(id: string, command: string[]): Promise<Running> {
    try {
      return this.#running(id, id, await this.#engine.exec(id, command));
    } catch (error) {
      await this.#removeWhole(id, id);
      throw this.#engine.failure("enter its container", error);
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.#removals);
    clearTimeout(this.#retry);
    if (!this.#engine.calls.silent) await Promise.all([...this.#leftovers].map((name) => this.#remove(name)));
    if (this.#leftovers.size === 0) return;
    const check = `docker ps --all --filter label=${OWNER_LABEL}=${this.#label}`;
    this.#engine.notice(`the engine has not confirmed that every container is gone: once it answers, see \`${check}\``);
  }

  #create(name: string, options: Docker.ContainerCreateOptions): Promise<Docker.Container> {
    // Given as one object, the whole body would also be encoded into the address.
    const call = { _query: { name }, _body: options } as typeof options;
    if (options.HostConfig?.UsernsMode !== "keep-id") return this.#engine.docker.createContainer(call);
    const slow = setTimeout(
      this.#engine.notice,
      COPY_NOTICE_MS,
      "Podman is copying the image for this user, which it does once",
    );
    const abortSignal = AbortSignal.timeout(COPY_WITHIN_MS);
    return this.#engine.patient.createContainer({ ...call, abortSignal }).finally(() => clearTimeout(slow));
  }

  #running(id: string, name: string, socket: Socket): Running {
    const output = new Output();
    let listener = output.add;
    const split = demultiplexer((chunk) => listener(chunk), output.add);
    socket.on("data", split).on("error", debugFailure("a container's stream"));
    const closed = new Promise<void>((resolve) => socket.on("end", resolve).on("close", resolve));
    const remove = async (leaveMs = 0) => {
      if (leaveMs > 0) await letLeave(socket, closed, leaveMs);
      const hasLeft = leaveMs > 0 && socket.readableEnded;
      socket.destroy();
      // One whose streams have ended, and that the engine says has exited, runs no more while it is still being removed.
      return new Promise<boolean>((resolve, reject) => {
        const removal = this.#removeWhole(id, name, () => hasLeft && resolve(true)).then(resolve, reject);
        this.#removals.add(removal);
        void removal.then(() => this.#removals.delete(removal));
      });
    };
    const read = (given: typeof listener) => {
      listener = given;
    };
    return { id, socket, output, read, closed, remove };
  }

  #enrol(name: string, labels: Record<string, string> = {}): void {
    const sandbox = labels[SANDBOX_LABEL];
    if (sandbox) this.#members.set(sandbox, [...(this.#members.get(sandbox) ?? []), name]);
  }

  /** Podman removes no container while another one has its network or its processes. */
  async #removeWhole(id: string, name: string, hadExited?: () => void): Promise<boolean> {
    const [first, ...rest] = this.#members.get(id) ?? [];
    this.#members.delete(id);
    if (first) await Promise.all(rest.map((member) => this.#remove(member))).then(() => this.#remove(first));
    return this.#remove(name, hadExited);
  }

  async #remove(name: string, hadExited?: () => void): Promise<boolean> {
    this.#leftovers.delete(name);
    if (await this.#engine.remove(name, hadExited)) return true;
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
  engine.calls.endingOnly = true;
  return new Containers(engine, label).removeAbandoned([]);
}
