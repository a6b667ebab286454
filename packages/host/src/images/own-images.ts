import { PosternError, quote } from "@postern/protocol";
import type { OwnAgents } from "@postern/settings";
import { DEFAULT_IMAGE, projectFolder } from "@postern/settings";
import { Engine } from "../engine/engine.ts";
import { imageOfAgent, packageOfAgent } from "./agent-packages.ts";
import { findImage } from "./find-image.ts";
import { buildAgentImage, buildDefaultImage, obtainImage } from "./obtain.ts";
import { aptPackages, buildProjectImage, projectImageName } from "./project-image.ts";
import { provideStackImage, STACK_IMAGE } from "./stack-image.ts";

export interface ImageChoice {
  agent?: string | undefined;
  /** The user's own, from the config. */
  agents?: OwnAgents | undefined;
  stack?: boolean;
  rebuild?: boolean;
  offline?: boolean;
  from?: string;
  apt?: string[];
  devcontainer?: string | boolean;
  tag?: string;
  /** Tries now to replace a fallback image. */
  eager?: boolean;
}

const TAG = /^([\w.-]+(:\d+)?\/)?[a-z\d]+([._/-]+[a-z\d]+)*(:\w[\w.-]*)?$/;

async function makeProjectImage(engine: Engine, choice: ImageChoice): Promise<string> {
  if (choice.tag !== undefined && !TAG.test(choice.tag)) {
    const message = `--tag ${quote(choice.tag)} is not an image name: use NAME or NAME:TAG, in small letters`;
    throw new PosternError("invalid_config", message);
  }
  const agent = choice.agent === undefined ? undefined : packageOfAgent(choice.agent, choice.agents);
  const recipe = { ...choice, agent, project: projectFolder("."), apt: aptPackages(choice.apt ?? []) };
  const name = choice.tag ?? projectImageName(recipe);
  await buildProjectImage(engine, name, recipe);
  engine.notice(`to use it from now on: postern run --save --image ${name}${agent ? ` --agent ${agent.name}` : ""}`);
  return name;
}

/** The default image, an agent's or the Compose stack's, made if it is missing or wanted anew; or a project's, anew. */
export async function provideOwnImage(choice: ImageChoice, notice: Engine["notice"], signal: AbortSignal) {
  const { agent, agents, rebuild, offline, from, apt, devcontainer, tag, eager = false } = choice;
  let name = agent === undefined ? DEFAULT_IMAGE : imageOfAgent(agent, agents);
  const engine = new Engine(signal, notice);
  await engine.info();
  if (choice.stack) {
    if (offline && !(await findImage(engine, DEFAULT_IMAGE))) await buildDefaultImage(engine, true);
    return { name: STACK_IMAGE, id: await provideStackImage(engine, rebuild || offline) };
  }
  const ofProject = [from, apt, devcontainer, tag].some((flag) => flag !== undefined);
  if (ofProject) name = await makeProjectImage(engine, choice);
  else if (agent === undefined && (rebuild || offline)) await buildDefaultImage(engine, offline);
  else if (agent && (rebuild || offline)) await buildAgentImage(engine, packageOfAgent(agent, agents), offline);
  const { id } = await obtainImage(engine, name, { agents, eager: eager && !rebuild && !offline });
  return { name, id };
}
