import { mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { debugFailure, messageOf, PosternError, quote } from "@postern/protocol";
import { DEFAULT_IMAGE, type OwnAgents } from "@postern/settings";
import { userFolder } from "@postern/system";
import type { Engine } from "../engine/engine.ts";
import { installAgent } from "./agent-image.ts";
import { type AgentPackage, agentOfImage, packageOfAgent } from "./agent-packages.ts";
import { FALLBACK_MARK, findImage, type Image, PROJECT_PREFIX } from "./find-image.ts";
import { importMachineImage } from "./machine-image.ts";
import { canPull, pull } from "./pull.ts";

const ASK_EVERY_MS = 6 * 60 * 60 * 1000;
const ANSWER_WITHIN_MS = 4000;

/** The default image is this one under Postern's name. That name is never pulled, since anyone could publish under it. */
const source = (): string => process.env.POSTERN_BASE_IMAGE || "node:22-bookworm";

/** Makes the default image from its source, or from the engine's copy of that. Says why if there is neither. */
async function takeRealImage(engine: Engine): Promise<boolean> {
  const copy = await findImage(engine, source());
  try {
    await pull(engine, source());
  } catch (error) {
    engine.signal.throwIfAborted();
    engine.notice(copy ? `${source()} cannot be pulled, so the engine's own copy is used` : messageOf(error));
    if (!copy) return false;
  }
  await engine.docker.getImage(source()).tag({ repo: DEFAULT_IMAGE, tag: "latest" });
  return true;
}

/** Makes the default image anew. One that the user wanted `fromMachine` is no fallback, and stays. */
export async function buildDefaultImage(engine: Engine, fromMachine = false): Promise<void> {
  if (fromMachine) return importMachineImage(engine, DEFAULT_IMAGE);
  if (await takeRealImage(engine)) return;
  await importMachineImage(engine, DEFAULT_IMAGE, FALLBACK_MARK);
}

/** Whether it is time to try again to replace a fallback image. A yes counts as a try, so that few runs wait for one. */
function isTimeToReplace(name: string, since: number): boolean {
  const stamp = join(userFolder("CACHE"), "fallback-images", name);
  try {
    const tried = statSync(stamp, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Date.now() - Math.max(since, tried) < ASK_EVERY_MS) return false;
    mkdirSync(dirname(stamp), { recursive: true });
    writeFileSync(stamp, "");
    return true;
  } catch (error) {
    debugFailure("noting a try to replace a fallback image")(error);
    // With nowhere to note a try, every run would make one.
    return false;
  }
}

const realImageIsOffered = async (engine: Engine): Promise<boolean> =>
  (await findImage(engine, source())) !== undefined || canPull(engine, source(), ANSWER_WITHIN_MS);

interface Provision {
  /** The user's own agents, whose images can be built too. */
  agents?: OwnAgents | undefined;
  /** Tries to replace a fallback image however lately that was tried. */
  eager?: boolean;
}

/** Makes an agent's image anew, on the default one. With `fromMachine`, this machine's npm does the download. */
export async function buildAgentImage(engine: Engine, agent: AgentPackage, fromMachine = false) {
  const base = await obtainImage(engine, DEFAULT_IMAGE);
  await installAgent(engine, { agent, base, name: agent.image }, fromMachine);
}

/** Postern's own names are built and never pulled. */
async function pullOrBuild(engine: Engine, name: string, { agents }: Provision): Promise<void> {
  if (name === DEFAULT_IMAGE) return buildDefaultImage(engine);
  if (name.startsWith(PROJECT_PREFIX) && !name.includes("/")) {
    const wayOut = "build it again with `postern image` and --from, --apt or --devcontainer";
    throw new PosternError("engine_unavailable", `image ${quote(name)} is missing: ${wayOut}`);
  }
  const agent = agentOfImage(name);
  if (agent !== undefined) return buildAgentImage(engine, packageOfAgent(agent, agents));
  return pull(engine, name);
}

/** Replaces the fallback image, or an agent's image on it, if the real image can be had now. A failure leaves it in use. */
async function replaceFallback(engine: Engine, name: string, since: number, how: Provision): Promise<void> {
  if (name !== DEFAULT_IMAGE && agentOfImage(name) === undefined) return;
  if (!how.eager && !isTimeToReplace(name, since)) return;
  try {
    const base = await findImage(engine, DEFAULT_IMAGE);
    if (!base || base.fallbackSince !== undefined) {
      if (!((how.eager || (await realImageIsOffered(engine))) && (await takeRealImage(engine)))) return;
    }
    if (name !== DEFAULT_IMAGE) await pullOrBuild(engine, name, how);
    engine.notice(`image ${name} no longer rests on this machine's programs`);
  } catch (error) {
    engine.signal.throwIfAborted();
    engine.notice(`image ${name} stays as it is: ${messageOf(error)}`);
  }
}

/** The image, pulled or built if the engine lacks it. */
export async function obtainImage(engine: Engine, name: string, how: Provision = {}): Promise<Image> {
  const present = await findImage(engine, name);
  if (present && present.fallbackSince === undefined) return present;
  const plain = name.replace(/:latest$/, "");
  if (present?.fallbackSince === undefined) await pullOrBuild(engine, plain, how);
  else await replaceFallback(engine, plain, present.fallbackSince, how);
  const image = await findImage(engine, name);
  if (!image) throw new PosternError("engine_unavailable", `image ${quote(name)} is missing: pull or build it first`);
  if (!present) engine.notice(`image ${name} is ready`);
  return image;
}
