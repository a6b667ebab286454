import { PosternError, quote } from "@postern/protocol";
import { BUILT_IN_AGENTS, type OwnAgents } from "@postern/settings";

export type AgentName = (typeof BUILT_IN_AGENTS)[number];

/** The npm package that each agent's image adds to the default one. */
export const AGENT_PACKAGES: Record<AgentName, string> = {
  claude: "@anthropic-ai/claude-code",
  codex: "@openai/codex",
  gemini: "@google/gemini-cli",
  opencode: "opencode-ai",
  qwen: "@qwen-code/qwen-code",
};

/** What it takes to put an agent in an image. */
export interface AgentPackage {
  name: string;
  image: string;
  npm: string;
  command: string;
}

const IMAGE_PREFIX = "postern-agent-";

export const isBuiltInAgent = (name: string): name is AgentName => Object.hasOwn(AGENT_PACKAGES, name);

/** The built-in agent of this name. The error also lists the user's `own`. */
export function agentNamed(name: string, own: OwnAgents = {}): AgentName {
  if (isBuiltInAgent(name)) return name;
  const known = [...BUILT_IN_AGENTS, ...Object.keys(own)].join(", ");
  throw new PosternError("invalid_config", `there is no agent ${quote(name)}: use one of ${known}`);
}

export function packageOfAgent(name: string, own: OwnAgents = {}): AgentPackage {
  const image = imageOfAgent(name, own);
  if (!Object.hasOwn(own, name)) return { name, image, npm: AGENT_PACKAGES[agentNamed(name, own)], command: name };
  const { npm, command = name } = own[name] ?? {};
  if (npm) return { name, image, npm, command };
  const message = `the agent ${name} comes with an image, so there is nothing to install: give it npm in the config`;
  throw new PosternError("invalid_config", message);
}

export const imageOfAgent = (name: string, own: OwnAgents = {}): string =>
  Object.hasOwn(own, name) ? (own[name]?.image ?? IMAGE_PREFIX + name) : IMAGE_PREFIX + agentNamed(name, own);

/** The agent's name in an image's name of that form, whether or not there is such an agent. */
export const agentOfImage = (image: string): string | undefined =>
  image.startsWith(IMAGE_PREFIX) && !image.includes("/") ? image.slice(IMAGE_PREFIX.length) : undefined;

/** How the build of an agent's image ends. It catches a package whose binary for this platform was silently left out. */
export const lastStepOf = (command: string): string =>
  `mkdir /tmp/home && HOME=/tmp/home ${command} --version && rm -rf /tmp/*`;
