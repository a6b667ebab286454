import { keyWanted, loadSettings, ROUTE_NAME, type Route, type Settings, splitList } from "@postern/egress";
import { PosternError, quote } from "@postern/protocol";
import { presetOf } from "../agents/own-presets.ts";
import { PLACEHOLDER, routeUrl } from "../agents/presets.ts";
import { checkAgentKey, routeOfAgent } from "../agents/requirements.ts";
import { planGitAuth } from "../git-auth/git-auth.ts";
import type { RunPlan } from "../run-part.ts";
import { checkKeysUnexposed, checkPasswordsUnexposed } from "./key-exposure.ts";

export interface ProxyPlan {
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
  return [...routes.filter((route) => route.name !== role), { ...provider, name: role, versioned }];
}

/** A key that merely lies in the user's environment opens no route: the agent, a flag or the config must name it. */
async function settingsOf({ options, settings: host }: RunPlan, env: NodeJS.ProcessEnv): Promise<Settings> {
  const { allow, agent, provider, budget, upstreamProxy, ca, profile = "" } = options;
  const given = [...splitList(env.POSTERN_ROUTE), ...(options.route ?? [])];
  const role = agent === undefined ? undefined : routeOfAgent(agent, host.agents);
  const only = [
    ...given.map((route) => route.replace(/=.*/s, "")),
    ...Object.keys((host.proxy as { routes?: object } | undefined)?.routes ?? {}),
    ...(role && provider === undefined ? [role] : []),
  ];
  const route = given.filter((route) => !ROUTE_NAME.test(route));
  const settings = await loadSettings(
    { allow, route, only, budget, upstreamProxy, ca, soleProfile: profile, config: host.configFile },
    { ...env, POSTERN_CONFIG: "", POSTERN_ROUTE: "" },
  );
  if (provider !== undefined) settings.routes = withProvider(settings.routes, provider, role ?? "openai");
  if (agent !== undefined) checkAgentKey(agent, settings.routes, host.agents);
  for (const route of settings.routes) {
    const wayOut = given.some((flag) => flag.split("=")[0] === route.name) && keyWanted(route);
    if (wayOut) throw new PosternError("invalid_config", `the route ${route.name} has no key: ${wayOut}`);
  }
  return settings;
}

/** A run's proxy, with every key and file read. */
export async function planProxy(plan: RunPlan, env: NodeJS.ProcessEnv): Promise<ProxyPlan> {
  const { request, options, settings: host, notice } = plan;
  const { agent, provider, gitForce: force = false, gitAuth = force } = options;
  if (host.runner === "local" && (gitAuth || provider !== undefined)) {
    const message = `${gitAuth ? "--git-auth" : "--provider"} keeps a secret from a sandbox, and the local runner has none: use --runner docker`;
    throw new PosternError("unsupported", message);
  }
  const settings = await settingsOf(plan, env);
  if (agent !== undefined && options.prompt === undefined)
    settings.callsAtStart = presetOf(agent, host.agents).callsAtStart;
  checkKeysUnexposed(settings.routes, host, request, env);
  const registry = settings.rules.find((rule) => rule.npmRegistry)?.npmRegistry;
  const variables = {
    ...(registry && { npm_config_registry: registry }),
    ...(provider !== undefined && agent === undefined && OPENAI_VARIABLES),
  };
  if (!gitAuth) return { settings, variables };
  const git = await planGitAuth(host.workspace, env, notice);
  checkPasswordsUnexposed(git.passwords, host, request);
  return {
    settings: { ...settings, git: { remotes: git.remotes, force } },
    variables: { ...variables, ...git.variables },
  };
}
