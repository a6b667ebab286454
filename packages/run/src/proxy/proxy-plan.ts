import { INFERENCE_CALLS, keyWanted, prepareProxy, type Route, type Settings } from "@postern/egress";
import { PosternError, quote } from "@postern/protocol";
import type { OwnAgents } from "@postern/settings";
import { PLACEHOLDER, presetOf, routeOfAgent, routeUrl } from "../agents/presets.ts";
import { planGitAuth } from "../git-auth/git-auth.ts";
import type { RunContext } from "../runs/run-part.ts";
import { checkUnexposed } from "./key-exposure.ts";

export interface PreparedProxy {
  settings: Settings;
  /** What the sandbox needs to know. None holds a secret. */
  variables: Record<string, string>;
}

/** What OpenAI's own libraries, and most tools that follow them, need to use the `openai` route. */
const OPENAI_VARIABLES = { OPENAI_BASE_URL: `${routeUrl("openai")}/v1`, OPENAI_API_KEY: PLACEHOLDER };

/** The routes, with the provider's also serving under the name `role`, which is the one that the client calls. */
function withProvider(routes: Route[], name: string, role: string): Route[] {
  const provider = routes.find((route) => route.name === name);
  if (!provider) {
    const message = `there is no provider ${quote(name)}: add it to proxy.routes in the config, with its upstream and keyVariable`;
    throw new PosternError("invalid_config", message);
  }
  const wayOut = keyWanted(provider);
  if (wayOut) throw new PosternError("invalid_config", `the provider ${name} has no key: ${wayOut}`);
  // Providers publish base URLs such as /api/v1 and /v1beta/openai, where OpenAI's own has /v1.
  const versioned = role === "openai" && new URL(provider.upstream).pathname !== "/";
  // It is now known to be a model's route, under either name.
  const model = { ...provider, calls: provider.calls ?? INFERENCE_CALLS[role] };
  const others = routes.filter((route) => route.name !== role && route.name !== name);
  return [...others, ...(name === role ? [] : [model]), { ...model, name: role, versioned }];
}

export function checkKeyOfAgent(name: string, routes: readonly Route[], own?: OwnAgents): void {
  const route = routes.find((one) => one.name === routeOfAgent(name, own));
  const wayOut = route && keyWanted(route);
  if (wayOut) throw new PosternError("invalid_config", `the agent ${name} has no key: ${wayOut}`);
}

/** A key that merely lies in the user's environment opens no route: the agent, a flag or the config must name it. */
async function settingsOf({ plan, mcp = { allow: [], secret: [], values: {} } }: RunContext): Promise<Settings> {
  const { env } = process;
  const { agent, provider, profile = "" } = plan;
  const role = agent === undefined ? undefined : routeOfAgent(agent, plan.agents);
  // This proxy serves one profile, so that one's rules are those of every sandbox.
  const allow = [...plan.allow, ...(plan.profiles[profile]?.allow ?? []), ...mcp.allow];
  const secret = [...plan.secret, ...mcp.secret];
  const ofAgent = role && provider === undefined ? [role] : [];
  const settings = await prepareProxy({ ...plan, allow, secret, profiles: {} }, { ...mcp.values, ...env }, ofAgent);
  if (provider !== undefined) settings.routes = withProvider(settings.routes, provider, role ?? "openai");
  if (agent !== undefined) checkKeyOfAgent(agent, settings.routes, plan.agents);
  for (const route of settings.routes) {
    const wayOut = plan.route.some((flag) => flag.split("=")[0] === route.name) && keyWanted(route);
    if (wayOut) throw new PosternError("invalid_config", `the route ${route.name} has no key: ${wayOut}`);
  }
  return settings;
}

/** A run's proxy, with every key and file read. */
export async function prepareRunProxy(context: RunContext): Promise<PreparedProxy> {
  const { plan, notice } = context;
  const { agent, provider } = plan;
  const gitAuth = plan.gitAuth || plan.gitForce || plan.gitPush.length > 0;
  const keeper =
    (gitAuth && "--git-auth") || (provider !== undefined && "--provider") || (plan.secret.length > 0 && "--secret");
  if (plan.runner === "local" && keeper) {
    const message = `${keeper} keeps a secret from a sandbox, and the local runner has none: use --runner docker`;
    throw new PosternError("unsupported", message);
  }
  const settings = await settingsOf(context);
  if (agent !== undefined && plan.prompt === undefined) {
    settings.callsAtStart = presetOf(agent, plan.agents).callsAtStart;
  }
  const git = gitAuth ? await planGitAuth(plan, process.env, notice) : undefined;
  checkUnexposed(settings, git?.passwords ?? [], context);
  if (git) settings.git = git.access;
  const ofProvider = provider !== undefined && agent === undefined && OPENAI_VARIABLES;
  return { settings, variables: { ...ofProvider, ...git?.variables } };
}
