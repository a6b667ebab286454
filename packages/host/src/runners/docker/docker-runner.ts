import { frameWriter, PosternError } from "@postern/protocol";
import { checkEnforceable } from "../../engine/confinement.ts";
import { Containers, type Running } from "../../engine/containers.ts";
import { Engine } from "../../engine/engine.ts";
import { EngineEvents } from "../../engine/engine-events.ts";
import { inspectEngine } from "../../engine/engine-setup.ts";
import { describeEngine, withAdvice } from "../../engine/traits.ts";
import { ImageCache } from "../../images/images.ts";
import { DirectLink, provideLinksFolder } from "../../link/direct-link.ts";
import type { Guest } from "../../link/guest.ts";
import { keepUsed } from "../../runtime/cache.ts";
import { checkSocketOutside, containedGuest, profileFolders } from "../../runtime/container.ts";
import { REJOIN_COMMAND } from "../../runtime/runtime.ts";
import type { CreateRunner, Runner } from "../runner.ts";
import { chooseRuntime } from "./choose-runtime.ts";
import { canMountSocket, type DockerSetup, startSandbox } from "./sandbox-container.ts";
import { dockerServices } from "./service-containers.ts";

const LEAVE_MS = 300;

async function whyEnded({ engine, events, traits }: DockerSetup, { id, output }: Running): Promise<PosternError> {
  if (await events.ranOutOfMemory(id))
    return new PosternError("out_of_memory", "the sandbox passed limits.memoryBytes");
  const killed = `the sandbox's container or its guest was killed${output.lastWords}`;
  return engine.ping().then(
    () => new PosternError("sandbox_lost", withAdvice(killed, traits)),
    () => new PosternError("engine_unavailable", `the engine at ${engine.url} went away during the run`),
  );
}

/** With a `link`, the engine's stream only tells of the guest's end, and brings its last words. */
function guestIn(setup: DockerSetup, container: Running, link?: DirectLink): Omit<Guest, "hello"> {
  let killed = false;
  return {
    // A guest is silent until it is spoken to, so nothing arrives before there is a listener.
    read: (listener) => (link ?? container).read(listener),
    write: link ? (header, payload) => link.write(header, payload) : frameWriter(container.socket),
    ended: container.closed.then(() =>
      killed ? new PosternError("sandbox_lost", "the sandbox was removed") : whyEnded(setup, container),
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

async function runnerOn(setup: DockerSetup, close: () => Promise<void>): Promise<Runner> {
  const { context, engine, containers, images, info, traits } = setup;
  const { places, profiles } = context;
  for (const profile of profiles) checkEnforceable(profile, info, traits);
  for (const source of profileFolders(profiles)) setup.translate(source);
  for (const { image } of profiles) await images.provide(image);
  const links = provideLinksFolder(places.state);
  const { runtime, origin } = await chooseRuntime(setup);
  const startServices = await dockerServices(setup, runtime);
  const keeping = keepUsed(() => [runtime]);
  return {
    user: setup.userFor(context.owner),
    files: places.state,
    findings: [
      `the engine at ${engine.url} is ${describeEngine(info, traits)}`,
      `sandboxes take their Node from ${origin}`,
    ],
    startServices,
    underWay: new Promise<void>((resolve) => {
      containers.onStart = resolve;
    }),
    async start(spec) {
      const { id, env } = await images.provide(spec.image);
      const withSocket = canMountSocket(setup, spec);
      const link = withSocket ? DirectLink.open(links) : undefined;
      const container = await startSandbox(spec, setup, { image: id, runtime, link: link?.mount }).catch((error) => {
        link?.destroy();
        throw error;
      });
      const outdated = () => images.hasChanged(spec.image, id);
      return { ...containedGuest(spec, env, withSocket), ...guestIn(setup, container, link), outdated };
    },
    rejoin: async (id, spec) => ({
      ...containedGuest(spec, {}, canMountSocket(setup, spec)),
      ...guestIn(setup, await containers.join(id, REJOIN_COMMAND)),
    }),
    ping: () => engine.ping(),
    close() {
      clearInterval(keeping);
      return close();
    },
  };
}

/** Runs each guest in a container of Docker or Podman. */
export const createRunner: CreateRunner = async (context) => {
  const { settings, places, owner, profiles } = context;
  const engine = new Engine(context.closing, context.notice);
  checkSocketOutside(engine.socketPath, places, profiles);
  const containers = new Containers(engine, context.label);
  const events = new EngineEvents(engine, context.engineChanged);
  const images = new ImageCache(engine, events);
  function close(): Promise<void> {
    events.close();
    return containers.close();
  }
  events.follow();
  try {
    const removed = containers.removeAbandoned(context.spared).catch(engine.failed("list containers"));
    const [found] = await Promise.all([inspectEngine(engine, settings, places, owner), removed]);
    return await runnerOn({ ...found, context, engine, containers, events, images }, close);
  } catch (error) {
    await close();
    throw error;
  }
};
