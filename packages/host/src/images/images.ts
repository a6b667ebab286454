import { messageOf, PosternError, quote } from "@postern/protocol";
import type { OwnAgents } from "@postern/settings";
import { DEFAULT_IMAGE } from "@postern/settings";
import type { Engine } from "../engine/engine.ts";
import { type AgentPackage, agentOfImage, packageOfAgent } from "./agent-packages.ts";
import { findImage, type Image } from "./find-image.ts";

export type { Image };

/** An image with no programs, for a container that runs only the runtime. */
export const BARE_IMAGE = "postern-bare";
/** How the names begin that `postern image` gives to a project's images. */
export const PROJECT_PREFIX = "postern-project-";

type Notice = (message: string) => void;

interface Provision {
  /** The user's own agents, whose images can be built too. */
  agents?: OwnAgents | undefined;
  /** Tries to replace a stand-in however lately that was tried. */
  eager?: boolean;
}

/** Makes an agent's image anew, on the default one. With `fromMachine`, this machine's npm does the download. */
export async function buildAgentImage(engine: Engine, agent: AgentPackage, notice: Notice, fromMachine = false) {
  const base = await provideImage(engine, DEFAULT_IMAGE, notice);
  const name = agent.image;
  await (await import("./agent-image.ts")).installAgent({ engine, agent, base, name, notice }, fromMachine);
}

/** Postern's own names are built and never pulled. */
async function obtain(engine: Engine, name: string, notice: Notice, { agents }: Provision): Promise<void> {
  if (name === DEFAULT_IMAGE) return (await import("./default-image.ts")).buildDefaultImage(engine, notice);
  if (name === BARE_IMAGE) return (await import("./bare-image.ts")).importBareImage(engine, BARE_IMAGE);
  if (name.startsWith(PROJECT_PREFIX) && !name.includes("/")) {
    const wayOut = "build it again with `postern image` and --from, --apt or --devcontainer";
    throw new PosternError("engine_unavailable", `image ${quote(name)} is missing: ${wayOut}`);
  }
  const agent = agentOfImage(name);
  if (agent !== undefined) return buildAgentImage(engine, packageOfAgent(agent, agents), notice);
  return (await import("./pull.ts")).pull(engine, name, notice);
}

/** Replaces the stand-in, or an agent's image on it, if the real image can be had now. A failure leaves it in use. */
async function giveWay(engine: Engine, name: string, since: number, notice: Notice, how: Provision): Promise<void> {
  if (name !== DEFAULT_IMAGE && agentOfImage(name) === undefined) return;
  const { realImageIsOffered, takeRealImage, takeTurnToReplace } = await import("./default-image.ts");
  if (!how.eager && !takeTurnToReplace(name, since)) return;
  try {
    const base = await findImage(engine, DEFAULT_IMAGE);
    if (!base || base.standInSince !== undefined) {
      if (!((how.eager || (await realImageIsOffered(engine))) && (await takeRealImage(engine, notice)))) return;
    }
    if (name !== DEFAULT_IMAGE) await obtain(engine, name, notice, how);
    notice(`image ${name} no longer rests on this machine's programs`);
  } catch (error) {
    engine.signal.throwIfAborted();
    notice(`image ${name} stays as it is: ${messageOf(error)}`);
  }
}

/** The image, pulled or built if the engine lacks it. */
export async function provideImage(engine: Engine, name: string, notice: Notice, how: Provision = {}): Promise<Image> {
  const present = await findImage(engine, name);
  if (present && present.standInSince === undefined) return present;
  const plain = name.replace(/:latest$/, "");
  if (present?.standInSince === undefined) await obtain(engine, plain, notice, how);
  else await giveWay(engine, plain, present.standInSince, notice, how);
  const image = await findImage(engine, name);
  if (!image) throw new PosternError("engine_unavailable", `image ${quote(name)} is missing: pull or build it first`);
  if (!present) notice(`image ${name} is ready`);
  return image;
}
