import { debugFailure, PosternError } from "@postern/protocol";
import type { Owner } from "@postern/settings";
import { checkEnforceable } from "../../engine/confinement.ts";
import { Containers, type Running } from "../../engine/containers.ts";
import { Engine } from "../../engine/engine.ts";
import { EngineEvents } from "../../engine/engine-events.ts";
import { inspectEngine } from "../../engine/engine-setup.ts";
import { describeEngine, withAdvice } from "../../engine/traits.ts";
import { ImageCache } from "../../images/images.ts";
import { DirectLink, provideLinksFolder } from "../../link/direct-link.ts";
import type { Guest } from "../../link/guest.ts";
import { frameWriter, LastWords } from "../../link/guest.ts";
import type { SandboxSpec } from "../../policy/specification.ts";
import { keepUsed } from "../../runtime/cache.ts";
import { checkSocketOutside, containerHello, profileFolders } from "../../runtime/container.ts";
import { LOADER, REJOIN_COMMAND } from "../../runtime/runtime.ts";
import type { CreateRunner, Runner } from "../runner.ts";
import type { StartServices } from "../services.ts";
import { chooseRuntime } from "./choose-runtime.ts";
import type { DockerSetup, Runtime } from "./sandbox-container.ts";
import { canMountSocket, sandboxContainer } from "./sandbox-container.ts";

const LEAVE_MS = 300;

type Connect = (stdout: (chunk: Buffer) => void, stderr: (chunk: Buffer) => void) => Promise<Running>;

interface Parts extends DockerSetup {
  events: EngineEvents;
  images: ImageCache;
  runtime: Runtime;
  /** The folder for direct links. */
  links: string;
}

class DockerRunner implements Runner {
  readonly user: Owner;
  readonly files: string;
  readonly underWay: Promise<void>;
  startServices?: StartServices;
  readonly #parts: Parts;
  readonly #keepRuntime: NodeJS.Timeout;

  constructor(parts: Parts) {
    const { context, confinement, runtime } = parts;
    this.#parts = parts;
    this.user = confinement.userFor(context.owner);
    this.underWay = new Promise((resolve) => {
      parts.containers.onStart = resolve;
    });
    this.files = context.places.state;
    this.#keepRuntime = keepUsed(() => [runtime.folder]);
  }

  get findings(): string[] {
    const { engine, info, traits, runtime } = this.#parts;
    return [
      `the engine at ${engine.url} is ${describeEngine(info, traits)}`,
      `sandboxes take their Node from ${runtime.origin}`,
    ];
  }

  async start(spec: SandboxSpec): Promise<Guest> {
    const { images, containers, runtime, links } = this.#parts;
    const image = await images.provide(spec.image);
    const link = canMountSocket(this.#parts, spec) ? DirectLink.open(links) : undefined;
    const connect: Connect = (stdout, stderr) => {
      const options = sandboxContainer(spec, this.#parts, { image: image.id, runtime: runtime.folder, link });
      return containers.start(options, stdout, stderr);
    };
    const guest = await this.#guest(spec, image.env, connect, link).catch((error) => {
      link?.destroy();
      throw error;
    });
    return {
      ...guest,
      outdated: async () =>
        (await images.provide(spec.image).catch(debugFailure("checking an image")))?.id !== image.id,
    };
  }

  rejoin(id: string, spec: SandboxSpec): Promise<Guest> {
    return this.#guest(spec, {}, (stdout, stderr) => this.#parts.containers.join(id, REJOIN_COMMAND, stdout, stderr));
  }

  ping(): Promise<void> {
    return this.#parts.engine.ping();
  }

  async close(): Promise<void> {
    clearInterval(this.#keepRuntime);
    this.#parts.events.close();
    await this.#parts.containers.close();
  }

  /** With a `link`, the engine's stream only tells of the guest's end, and brings its last words. */
  async #guest(
    spec: SandboxSpec,
    imageEnv: Record<string, string>,
    connect: Connect,
    link?: DirectLink,
  ): Promise<Guest> {
    const lastWords = new LastWords();
    // A guest is silent until it is spoken to, so nothing arrives before there is a listener.
    let listener = (chunk: Buffer) => lastWords.add(chunk);
    const container = await connect(
      (chunk) => listener(chunk),
      (chunk) => lastWords.add(chunk),
    );
    let killed = false;
    return {
      hello: containerHello(spec, imageEnv, canMountSocket(this.#parts, spec)),
      rehearsal: [LOADER, "--version"],
      read(given) {
        if (link) link.read(given);
        else listener = given;
      },
      write: link ? (header, payload) => link.write(header, payload) : frameWriter(container.socket),
      ended: container.closed.then(() =>
        killed ? new PosternError("sandbox_lost", "the sandbox was removed") : this.#whyEnded(container.id, lastWords),
      ),
      kill(gently) {
        killed = true;
        link?.end();
        return container.remove(gently ? LEAVE_MS : 0).finally(() => link?.destroy());
      },
      lasting: {
        handle: container.id,
        letGo() {
          killed = true;
          link?.destroy();
          container.socket.destroy();
        },
      },
    };
  }

  async #whyEnded(id: string, lastWords: LastWords): Promise<PosternError> {
    const { engine, events, traits } = this.#parts;
    if (await events.ranOutOfMemory(id)) {
      return new PosternError("out_of_memory", "the sandbox passed limits.memoryBytes");
    }
    return engine.ping().then(
      () =>
        new PosternError(
          "sandbox_lost",
          withAdvice(`the sandbox's container or its guest was killed${lastWords}`, traits),
        ),
      () => new PosternError("engine_unavailable", `the engine at ${engine.url} went away during the run`),
    );
  }
}

/** Runs each guest in a container of Docker or Podman. */
export const createRunner: CreateRunner = async (context) => {
  const { settings, places, owner, profiles } = context;
  const engine = new Engine(context.closing, context.notice);
  checkSocketOutside(engine.socketPath, places, profiles);
  const containers = new Containers(engine, context.label, context.notice);
  const events = new EngineEvents(engine, context.engineChanged);
  const images = new ImageCache(engine, events, context.notice);
  events.follow();
  try {
    const removed = containers
      .removeAbandoned(context.spared)
      .catch((error) => Promise.reject(engine.failure("list containers", error)));
    const [found] = await Promise.all([inspectEngine(engine, settings, places, owner), removed]);
    const setup = { ...found, context, engine, containers };
    containers.advise = (message) => withAdvice(message, found.traits);
    for (const profile of profiles) checkEnforceable(profile, setup.info, setup.traits);
    for (const source of profileFolders(profiles)) setup.paths.translate(source);
    for (const { image } of profiles) await images.provide(image);
    const links = provideLinksFolder(places.state);
    const parts = { ...setup, events, images, links, runtime: await chooseRuntime(setup) };
    const runner = new DockerRunner(parts);
    if (profiles.some(({ services }) => services.length > 0)) {
      runner.startServices = await (await import("./service-containers.ts")).dockerServices(parts);
    }
    return runner;
  } catch (error) {
    events.close();
    await containers.close();
    throw error;
  }
};
