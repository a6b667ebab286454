import { agentNamed, imageOfAgent } from "@postern/host/runners/docker/agent-packages";
import { Engine } from "@postern/host/runners/docker/engine";
import { buildAgentImage, buildDefaultImage, provideImage } from "@postern/host/runners/docker/images";
import { DEFAULT_IMAGE } from "@postern/host/settings/schema";
import { signalled } from "../run/signalled.ts";
import { print, say } from "../say.ts";

export interface ImageFlags {
  agent?: string;
  rebuild?: boolean;
  offline?: boolean;
  json?: boolean;
}

async function provide(flags: ImageFlags): Promise<number> {
  const agent = flags.agent === undefined ? undefined : agentNamed(flags.agent);
  const name = agent ? imageOfAgent(agent) : DEFAULT_IMAGE;
  const engine = new Engine();
  await engine.info();
  if (flags.rebuild || flags.offline) {
    await (agent ? buildAgentImage(engine, agent, say, flags.offline) : buildDefaultImage(engine, say, flags.offline));
  }
  const { id } = await provideImage(engine, name, say);
  await print(flags.json ? JSON.stringify({ name, id }) : name);
  return 0;
}

/** A signal ends this in order, so that a half-made image's files are removed. */
export const image = (flags: ImageFlags): Promise<number> => Promise.race([signalled(), provide(flags)]);
