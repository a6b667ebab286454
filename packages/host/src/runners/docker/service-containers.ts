import { once } from "node:events";
import { debugFailure, PosternError, quote, RUNTIME_DIR } from "@postern/protocol";
import { healthCommand, type Mount, type Service } from "@postern/settings";
import type Docker from "dockerode";
import { ATTACHED, OWNER_LABEL, SANDBOX_LABEL } from "../../engine/containers.ts";
import type { EngineEvents } from "../../engine/engine-events.ts";
import { demultiplexer } from "../../engine/http-agents.ts";
import { hasOwnKernel } from "../../engine/traits.ts";
import type { ImageCache } from "../../images/images.ts";
import type { GuestLink } from "../../link/guest-link.ts";
import type { SandboxSpec } from "../../policy/specification.ts";
import { RUNTIME_NODE } from "../../runtime/runtime.ts";
import { anyListens, Output, type StartedService, type StartServices } from "../services.ts";
import { allowance, type DockerSetup, NEUTRAL_ENV, type Runtime } from "./sandbox-container.ts";

/** What an entry point needs to give its folders to another user, and to become that user. */
const CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"];
/** Docker gives a container these files of the one whose network it joins, and writable unless they are named. */
const NETWORK_FILES = ["/etc/hostname", "/etc/hosts", "/etc/resolv.conf"];
/** An abstract socket, which belongs to the sandbox's network. */
const LIFELINE = "\0postern-lifeline";
// SIGUSR1 would open Node's debugger.
const ANCHOR = `process.on("SIGUSR1", () => {}); net.connect(${JSON.stringify(LIFELINE)}).resume()`;

interface Usage {
  Volumes: Docker.VolumeInspectInfo[] | null;
}

interface Parts extends DockerSetup {
  /** The sizes of the engine's volumes. */
  usage(): Promise<Usage>;
  events: EngineEvents;
  images: ImageCache;
  runtime: Runtime;
}

/**
 * One sandbox's services. They run in the process namespace of an anchor: a container that exits when the guest does,
 * whereupon the kernel ends them, with or without a watcher. The sandbox's own namespace would do that too, but would
 * let a service reach the sandbox's mounts through /proc.
 */
class ServiceContainers {
  readonly #parts: Parts;
  readonly #sandbox: string;
  readonly #spec: SandboxSpec;
  readonly #link: GuestLink;

  constructor(parts: Parts, sandbox: string, spec: SandboxSpec, link: GuestLink) {
    this.#parts = parts;
    this.#sandbox = sandbox;
    this.#spec = spec;
    this.#link = link;
  }

  async start(): Promise<StartedService[]> {
    const { images, runtime } = this.#parts;
    await this.#link.lend({ lifeline: LIFELINE });
    const anchor = await this.#run(
      {
        ...ATTACHED,
        Image: (await images.provide(this.#spec.image)).id,
        Cmd: [...RUNTIME_NODE, "--v8-pool-size=1", "--eval", ANCHOR],
        Env: NEUTRAL_ENV,
        User: "65534:65534",
      },
      [{ source: runtime.folder, target: RUNTIME_DIR, readOnly: true }],
    );
    const starts = (this.#spec.services ?? []).map((service) => this.#startService(service, anchor.id));
    await Promise.allSettled(starts);
    return Promise.all(starts);
  }

  async #startService(service: Service, anchor: string): Promise<StartedService> {
    const { images, engine, events } = this.#parts;
    const { name, env, command, entrypoint, user, ready } = service;
    const { id: Image } = await images.provide(service.image);
    const { Config } = await engine.docker.getImage(Image).inspect();
    const exposed = Object.keys(Config.ExposedPorts ?? {}).flatMap((port) => /^\d+(?=\/tcp$|$)/.exec(port)?.[0] ?? []);
    const ports = ready.port === undefined ? exposed.map(Number) : [ready.port].filter(Boolean);
    // The command would otherwise take a forwarded database for its own.
    if (await anyListens(this.#link, ports)) {
      const fault = `service ${name} needs port ${ports.join(" or ")}, which is taken inside the sandbox`;
      throw new PosternError("service_failed", `${fault}: move the --forward or the service that has it`);
    }
    const { id, closed, output } = await this.#run({
      Image,
      Env: Object.entries(env).map((pair) => pair.join("=")),
      ...(command && { Cmd: command }),
      ...(entrypoint && { Entrypoint: entrypoint }),
      ...(user !== undefined && { User: `${user}:${user}` }),
      Healthcheck: ATTACHED.Healthcheck,
      HostConfig: { Init: false, ReadonlyRootfs: false, CapAdd: CAPABILITIES, PidMode: `container:${anchor}` },
    }).catch((error: PosternError) => {
      throw new PosternError(error.code, `service ${name}: ${error.message}`);
    });
    return {
      name,
      ports,
      command: ready.command ?? healthCommand((Config as Docker.ContainerCreateOptions).Healthcheck?.Test),
      check: (words, signal) => this.#check(id, words, signal),
      ended: closed.then(async () => ((await events.ranOutOfMemory(id)) ? "passed limits.memoryBytes" : "ended")),
      output: async () => `${output}`,
      diskBytes: () => this.#diskBytes(id),
      outdated: async () =>
        (await images.provide(service.image).catch(debugFailure("checking an image")))?.id !== Image,
    };
  }

  /** Starts a container in the sandbox's network, under its limits. */
  async #run({ HostConfig, ...options }: Docker.ContainerCreateOptions, own: Mount[] = []) {
    const { containers, context, confinement, paths } = this.#parts;
    const binds = [...own, ...this.#spec.mounts.filter(({ target }) => NETWORK_FILES.includes(target))].map(
      ({ source, target }) => ({ source: paths.translate(source), target, readOnly: true }),
    );
    const { lost } = this.#link;
    lost.throwIfAborted();
    const output = new Output();
    const { id, closed, socket } = await containers.start(
      {
        ...options,
        Labels: { [OWNER_LABEL]: context.label, [SANDBOX_LABEL]: this.#sandbox },
        HostConfig: {
          ...confinement.hostConfig(binds),
          ...HostConfig,
          // It shares no file with the user, and under Podman's keep-id it would not start as root.
          UsernsMode: "",
          NetworkMode: `container:${this.#sandbox}`,
          ...allowance(this.#spec, this.#parts),
        },
      },
      output.add,
      output.add,
    );
    // This stops nothing, so the services of a durable sandbox go on.
    lost.addEventListener("abort", () => socket.destroy());
    if (lost.aborted) socket.destroy();
    return { id, closed, output };
  }

  async #diskBytes(id: string): Promise<number> {
    const { docker } = this.#parts.engine;
    const [{ SizeRw = 0, Mounts }, { Volumes }] = await Promise.all([
      docker.getContainer(id).inspect({ size: true } as object) as Promise<
        Docker.ContainerInspectInfo & { SizeRw?: number }
      >,
      this.#parts.usage(),
    ]);
    const own = (Volumes ?? []).filter(({ Name }) => Mounts.some((mount) => mount.Name === Name));
    return own.reduce((sum, { UsageData }) => sum + Math.max(0, UsageData?.Size ?? 0), SizeRw);
  }

  async #check(id: string, Cmd: string[], signal: AbortSignal): Promise<string | undefined> {
    const output = new Output();
    const exec = await this.#parts.engine.docker.getContainer(id).exec({ Cmd, AttachStdout: true, AttachStderr: true });
    const stream = await this.#parts.engine.startExec(exec.id);
    await once(stream.on("data", demultiplexer(output.add, output.add)), "end", { signal }).finally(() =>
      stream.destroy(),
    );
    return (await exec.inspect()).ExitCode === 0 ? undefined : `${output}`;
  }
}

/** Fetches the images of every profile's services. Throws `invalid_config` for a profile that cannot have them. */
export async function dockerServices(parts: Omit<Parts, "usage">): Promise<StartServices> {
  for (const { services, runtime = parts.info.DefaultRuntime } of parts.context.profiles) {
    if (services.length > 0 && hasOwnKernel(runtime)) {
      const fault = `services need a shared loopback, and runtime ${quote(`${runtime}`)} gives each container its own`;
      throw new PosternError("invalid_config", `${fault}: remove one of the two settings`);
    }
    for (const { image } of services) await parts.images.provide(image);
  }
  // Docker measures for one caller at a time.
  let measuring: Promise<Usage> | undefined;
  const usage = () => {
    measuring ??= parts.engine.patient.df().finally(() => {
      measuring = undefined;
    });
    return measuring as Promise<Usage>;
  };
  return (sandbox, spec, link) => new ServiceContainers({ ...parts, usage }, sandbox, spec, link).start();
}
