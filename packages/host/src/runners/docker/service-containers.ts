import { once } from "node:events";
import { addAbortSignal } from "node:stream";
import { PosternError, quote, RUNTIME_DIR } from "@postern/protocol";
import { healthCommand, type Mount, type Service } from "@postern/settings";
import type Docker from "dockerode";
import { ATTACHED, type Running, SANDBOX_LABEL } from "../../engine/containers.ts";
import { type Engine, statusOf } from "../../engine/engine.ts";
import { demultiplexer } from "../../engine/http-agents.ts";
import { hasOwnKernel } from "../../engine/traits.ts";
import { Output } from "../../link/guest.ts";
import type { GuestLink } from "../../link/guest-link.ts";
import type { SandboxSpec } from "../../policy/specification.ts";
import { GUEST_ENV, RUNTIME_NODE } from "../../runtime/runtime.ts";
import { anyListens, type StartedService, type StartServices } from "../services.ts";
import { allowance, type DockerSetup, envList, startConfined } from "./sandbox-container.ts";

/** What an entry point needs to give its folders to another user, and to become that user. */
const CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"];
/** Docker gives a container these files of the one whose network it joins, and writable unless they are named. */
const NETWORK_FILES = ["/etc/hostname", "/etc/hosts", "/etc/resolv.conf"];
/** An abstract socket, which belongs to the sandbox's network. */
const LIFELINE = "\0postern-lifeline";
// SIGUSR1 would open Node's debugger.
const ANCHOR = `process.on("SIGUSR1", () => {}); net.connect(${JSON.stringify(LIFELINE)}).resume()`;

/** The sandbox that gets services. */
interface Place {
  setup: DockerSetup;
  sandbox: string;
  spec: SandboxSpec;
  link: GuestLink;
  /** The engine's volumes, with their sizes. */
  usage(): Promise<{ Volumes: Docker.VolumeInspectInfo[] | null }>;
}

/** Starts a container in the sandbox's network, under its limits. */
async function startBeside(place: Place, own: Mount[], options: Docker.ContainerCreateOptions): Promise<Running> {
  const { setup, sandbox, spec, link } = place;
  link.lost.throwIfAborted();
  const shared = spec.mounts.filter(({ target }) => NETWORK_FILES.includes(target));
  const mounts = [...own, ...shared].map((mount) => ({ ...mount, readOnly: true }));
  const container = await startConfined(setup, mounts, {
    ...options,
    Labels: { [SANDBOX_LABEL]: sandbox },
    HostConfig: {
      ...options.HostConfig,
      // It shares no file with the user, and under Podman's keep-id it would not start as root.
      UsernsMode: "",
      NetworkMode: `container:${sandbox}`,
      ...allowance(spec, setup),
    },
  });
  // This stops nothing, so the services of a durable sandbox go on.
  addAbortSignal(link.lost, container.socket);
  return container;
}

async function diskBytes({ setup, usage }: Place, id: string): Promise<number> {
  const inspecting = setup.engine.docker.getContainer(id).inspect({ size: true } as object);
  const [{ SizeRw = 0, Mounts }, { Volumes }] = await Promise.all([
    inspecting as Promise<Docker.ContainerInspectInfo & { SizeRw?: number }>,
    usage(),
  ]);
  const own = (Volumes ?? []).filter(({ Name }) => Mounts.some((mount) => mount.Name === Name));
  return own.reduce((sum, { UsageData }) => sum + Math.max(0, UsageData?.Size ?? 0), SizeRw);
}

async function check(engine: Engine, id: string, Cmd: string[], signal: AbortSignal): Promise<string | undefined> {
  const output = new Output();
  const exec = await engine.docker.getContainer(id).exec({ Cmd, AttachStdout: true, AttachStderr: true });
  const stream = (await engine.startExec(exec.id)).on("data", demultiplexer(output.add, output.add));
  await once(stream, "end", { signal }).finally(() => stream.destroy());
  return (await exec.inspect()).ExitCode === 0 ? undefined : output.text;
}

async function startService(place: Place, service: Service, anchor: string): Promise<StartedService> {
  const { images, engine, events } = place.setup;
  const { name, env, command, entrypoint, user, ready } = service;
  const { id: Image, config } = await images.provide(service.image);
  const exposed = Object.keys(config.ExposedPorts ?? {}).flatMap((port) => /^\d+(?=\/tcp$|$)/.exec(port)?.[0] ?? []);
  const ports = ready.port === undefined ? exposed.map(Number) : [ready.port].filter(Boolean);
  // The command would otherwise take a forwarded database for its own.
  if (await anyListens(place.link, ports)) {
    const fault = `service ${name} needs port ${ports.join(" or ")}, which is taken inside the sandbox`;
    throw new PosternError("service_failed", `${fault}: move the --forward or the service that has it`);
  }
  const { id, closed, output } = await startBeside(place, [], {
    Image,
    Env: envList(env),
    ...(command && { Cmd: command }),
    ...(entrypoint && { Entrypoint: entrypoint }),
    ...(user !== undefined && { User: `${user}:${user}` }),
    Healthcheck: ATTACHED.Healthcheck,
    HostConfig: { Init: false, ReadonlyRootfs: false, CapAdd: CAPABILITIES, PidMode: `container:${anchor}` },
  }).catch(({ code, message, cause }: PosternError) => {
    // The engine has just started the anchor in the same way, so what it refuses now is the service's own.
    if (!statusOf(cause ?? {})) throw new PosternError(code, `service ${name}: ${message}`);
    throw new PosternError("service_failed", `service ${name}: ${message}; check its image, command and entrypoint`);
  });
  return {
    name,
    ports,
    command: ready.command ?? healthCommand(config.Healthcheck?.Test),
    check: (words, signal) => check(engine, id, words, signal),
    ended: closed.then(async () => ((await events.ranOutOfMemory(id)) ? "passed limits.memoryBytes" : "ended")),
    output: async () => output.text,
    diskBytes: () => diskBytes(place, id),
    outdated: () => images.hasChanged(service.image, Image),
  };
}

/**
 * Services run in the process namespace of an anchor: a container that exits when the guest does, whereupon the kernel
 * ends them, with or without a watcher. The sandbox's own namespace would do that too, but would let a service reach the
 * sandbox's mounts through /proc.
 */
async function startServices(place: Place, runtime: string): Promise<StartedService[]> {
  const { setup, spec, link } = place;
  await link.lend({ lifeline: LIFELINE });
  const anchor = await startBeside(place, [{ source: runtime, target: RUNTIME_DIR, readOnly: true }], {
    ...ATTACHED,
    Image: (await setup.images.provide(spec.image)).id,
    Cmd: [...RUNTIME_NODE, "--v8-pool-size=1", "--eval", ANCHOR],
    Env: envList(GUEST_ENV),
    User: "65534:65534",
  });
  const starts = (spec.services ?? []).map((service) => startService(place, service, anchor.id));
  await Promise.allSettled(starts);
  return Promise.all(starts);
}

/** Fetches the images of every profile's services. Throws `invalid_config` for a profile that cannot have them. */
export async function dockerServices(setup: DockerSetup, guestRuntime: string): Promise<StartServices> {
  for (const { services, runtime = setup.info.DefaultRuntime } of setup.context.profiles) {
    if (services.length > 0 && hasOwnKernel(runtime)) {
      const fault = `services need a shared loopback, and runtime ${quote(`${runtime}`)} gives each container its own`;
      throw new PosternError("invalid_config", `${fault}: remove one of the two settings`);
    }
    for (const { image } of services) await setup.images.provide(image);
  }
  // Docker measures for one caller at a time.
  let measuring: ReturnType<Place["usage"]> | undefined;
  const usage = () => {
    measuring ??= setup.engine.patient.df().finally(() => {
      measuring = undefined;
    });
    return measuring;
  };
  return (sandbox, spec, link) => startServices({ setup, sandbox, spec, link, usage }, guestRuntime);
}
