import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { PosternError } from "@postern/protocol/errors";
import { EGRESS_DIR, EGRESS_SOCKET, HOME_DIR, PROXY_PORT, WORK_DIR } from "@postern/protocol/names";
import { quote } from "@postern/protocol/printable";
import { Guards } from "../../policy/guards.ts";
import type { CreateRunner, Guest, Runner, RunnerContext, SandboxSpec } from "../runner.ts";
import { LOADER, markUsed } from "../runtime.ts";
import { frameWriter, LastWords } from "../streams.ts";
import { checkEnforceable } from "./confinement.ts";
import { Containers } from "./containers.ts";
import { Engine } from "./engine.ts";
import { EngineEvents } from "./engine-events.ts";
import { checkSocketOutside, type Ground, surveyGround } from "./ground.ts";
import { type Image, provideImage } from "./images.ts";
import { sandboxContainer } from "./sandbox-container.ts";
import { type MountSources, provideSystemFiles, sandboxMounts } from "./sandbox-mounts.ts";

// An out-of-memory event travels apart from the end of the stream.
const EVENT_DELAY_MS = 200;
const DAY_MS = 24 * 60 * 60 * 1000;

class DockerRunner implements Runner {
  readonly #context: RunnerContext;
  readonly #engine = new Engine();
  readonly #events = new EngineEvents(this.#engine);
  readonly #containers: Containers;
  readonly #guards: Guards;
  readonly #images = new Map<string, { generation: number; image: Promise<Image> }>();
  readonly #ground: Promise<Ground & MountSources>;
  #keepRuntime: NodeJS.Timeout | undefined;

  constructor(context: RunnerContext) {
    const { places, owner, settings, profiles, label } = context;
    this.#context = context;
    const extra = profiles.flatMap(({ mounts }) => mounts.map(({ source }) => source));
    checkSocketOutside(this.#engine, [places.workspace, ...(places.egress ? [places.egress] : []), ...extra]);
    this.#guards = new Guards(places.workspace, owner, settings, profiles);
    this.#containers = new Containers(this.#engine, label);
    this.#events.follow();
    this.#ground = surveyGround(this.#engine, settings, places, owner).then((ground) => {
      for (const profile of profiles) checkEnforceable(profile, ground.info);
      for (const source of extra) ground.paths.translate(source);
      return { ...ground, ...places, systemFiles: provideSystemFiles(places.state, ground.confinement.user) };
    });
  }

  async prepare(): Promise<void> {
    const swept = this.#containers
      .sweep()
      .catch((error) => Promise.reject(this.#engine.failure("list containers", error)));
    const [{ runtime }] = await Promise.all([this.#ground, swept]);
    for (const { image } of this.#context.profiles) await this.#image(image);
    this.#keepRuntime = setInterval(() => markUsed(runtime), DAY_MS).unref();
  }

  async start(spec: SandboxSpec): Promise<Guest> {
    const { profile } = spec;
    const ground = await this.#ground;
    const image = await this.#image(profile.image);
    const guards = this.#guards.forProfile(profile);
    const mounts = this.#fingerprint(spec);
    const binds = sandboxMounts(ground, spec, guards).map((b) => ({ ...b, source: ground.paths.translate(b.source) }));
    const { label } = this.#context;
    const wanted = {
      image: image.id,
      label,
      profile,
      binds,
      confinement: ground.confinement,
      engineCpus: ground.info.NCPU,
    };

    const lastWords = new LastWords();
    // A guest is silent until it is spoken to, so nothing arrives before there is a listener.
    let listener = (chunk: Buffer) => lastWords.add(chunk);
    const container = await this.#containers.start(
      sandboxContainer(wanted),
      (chunk) => listener(chunk),
      (chunk) => lastWords.add(chunk),
    );
    let killed = false;
    return {
      hello: {
        work: WORK_DIR,
        home: HOME_DIR,
        env: image.env,
        contained: true,
        ...(ground.egress && { relay: { port: PROXY_PORT, socket: `${EGRESS_DIR}/${EGRESS_SOCKET}` } }),
      },
      rehearsal: [LOADER, "--version"],
      read(given) {
        listener = given;
      },
      write: frameWriter(container.socket),
      ended: container.closed.then(() =>
        killed ? new PosternError("sandbox_lost", "the sandbox was removed") : this.#whyEnded(container.id, lastWords),
      ),
      kill(gently) {
        killed = true;
        return container.remove(gently);
      },
      outdated: async () => {
        const current = await this.#image(profile.image).catch(() => undefined);
        return current?.id !== image.id || mounts !== this.#fingerprint(spec);
      },
      breach: () => {
        const path = this.#guards.replaced(guards);
        if (path === undefined) return undefined;
        return new PosternError("sandbox_lost", `${quote(path)} was replaced on the host, which lifts its guard`);
      },
    };
  }

  async close(): Promise<void> {
    clearInterval(this.#keepRuntime);
    this.#events.close();
    await this.#containers.close();
  }

  /** Differs as soon as a sandbox started now would mount other files. */
  #fingerprint({ profile, homeFolder }: SandboxSpec): string {
    const { workspace, egress } = this.#context.places;
    const folders = [homeFolder, workspace, egress ?? workspace, ...profile.mounts.map(({ source }) => source)];
    try {
      return JSON.stringify([folders.map((path) => statSync(path).ino), this.#guards.forProfile(profile)]);
    } catch {
      return "";
    }
  }

  #image(name: string): Promise<Image> {
    const { generation, live } = this.#events;
    const known = this.#images.get(name);
    if (live && known?.generation === generation) return known.image;
    const image = provideImage(this.#engine, name, this.#context.notice);
    this.#images.set(name, { generation, image });
    image.catch(() => this.#images.delete(name));
    return image;
  }

  async #whyEnded(id: string, lastWords: LastWords): Promise<PosternError> {
    await sleep(EVENT_DELAY_MS);
    if (this.#events.ranOutOfMemory(id))
      return new PosternError("out_of_memory", "the sandbox passed limits.memoryBytes");
    return (await this.#engine.answers())
      ? new PosternError("sandbox_lost", `the sandbox's container or its guest was killed${lastWords}`)
      : new PosternError("engine_unavailable", `the engine at ${this.#engine.url} went away during the run`);
  }
}

/** Runs each guest in a container of Docker or Podman. */
export const createRunner: CreateRunner = async (context) => {
  const runner = new DockerRunner(context);
  try {
    await runner.prepare();
    return runner;
  } catch (error) {
    await runner.close();
    throw error;
  }
};
