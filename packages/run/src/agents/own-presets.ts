import { agentNamed, isBuiltInAgent } from "@postern/host";
import { hostSettings, type OwnAgents } from "@postern/settings";
import { PLACEHOLDER, PRESETS, type Preset, routeUrl } from "./presets.ts";

/** The user's own agents. A built-in one needs no config, so none is read for it. */
export const agentsInConfig = (agent: string, config: string | undefined): OwnAgents =>
  isBuiltInAgent(agent) ? {} : (hostSettings({ config }).agents ?? {});

/** A built-in preset, or one of the user's `own`. Throws `invalid_config`. */
export function presetOf(name: string, own: OwnAgents = {}): Preset {
  const agent = Object.hasOwn(own, name) ? own[name] : undefined;
  if (!agent) return PRESETS[agentNamed(name, own)];
  const fill = (text: string) => text.replaceAll("{url}", routeUrl(agent.route)).replaceAll("{key}", PLACEHOLDER);
  const filled = (texts: Record<string, string>) =>
    Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, fill(text)]));
  const args = [{ add: agent.args.map(fill), unless: [] }];
  return { ...agent, args, env: filled(agent.env), files: filled(agent.files) };
}
