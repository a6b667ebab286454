import { PosternError, quote } from "@postern/protocol";
import type { ProxyPlan } from "@postern/settings";
import type { PushRules } from "../git/push-rules.ts";
import type { Rule } from "../policy/rules.ts";
import type { BudgetSettings } from "../usage/budget.ts";
import { COUNT_FORM, parseCount } from "../usage/tokens.ts";
import { checkedKey, loadCertificates, loadKeyFile } from "./files.ts";
import { keyFileVariable, planRoutes, type RouteDefinition, upstreamOf } from "./route-definitions.ts";
import { expandRules, type RuleSets } from "./rule-sets.ts";
import { allowedBy, loadSecrets } from "./secrets.ts";
import { type Chain, chainFrom, parseUpstreamProxy } from "./upstream-proxy.ts";

export type Limits = ProxyPlan["proxyLimits"];

export interface Route extends RouteDefinition {
  key?: string;
}

/** A repository that a sandbox may use with the user's credential. */
export interface GitRemote {
  /** An http or https URL with no credentials, and no slash at its end. */
  url: string;
  /** USER:PASSWORD in base64. */
  key: string;
}

export interface GitAccess extends PushRules {
  remotes: GitRemote[];
}

/** All that a proxy needs, checked, with every file already read. */
export interface Settings {
  rules: Rule[];
  /** Each binds a secret to a host. By themselves they allow nothing. */
  secrets: Rule[];
  /** What each profile's sandboxes may also reach. */
  profiles: Record<string, Rule[]>;
  sets: RuleSets;
  budget: BudgetSettings;
  git?: GitAccess;
  /** The first refusal of each of these hosts is taken for the agent's own call. */
  callsAtStart?: string[] | undefined;
  routes: Route[];
  chain: Chain;
  /** PEM certificates to trust in addition to Node's own. */
  ca: string[];
  limits: Limits;
}

async function loadKey({ keyFile, keyVariable }: RouteDefinition, env: NodeJS.ProcessEnv): Promise<string | undefined> {
  if (keyFile) return loadKeyFile(`the key file ${quote(keyFile)}`, keyFile);
  if (!keyVariable) return undefined;
  const key = checkedKey(env[keyVariable] ?? "", keyVariable);
  const path = env[keyFileVariable(keyVariable)];
  // The path is not shown, since it is an easy slip to put the key itself in this variable.
  return key ?? (path ? loadKeyFile(`the file named by ${keyFileVariable(keyVariable)}`, path) : undefined);
}

async function withKey(route: RouteDefinition, env: NodeJS.ProcessEnv): Promise<Route> {
  for (const kind of [{}, ...(route.otherKeys ?? [])]) {
    const key = await loadKey({ ...route, ...kind }, env);
    if (key) return { ...route, ...kind, key, upstream: upstreamOf({ ...route, ...kind }, env) };
  }
  return route;
}

function tokensIn(given: string | number | undefined, name: string): number | undefined {
  if (given === undefined) return undefined;
  const tokens = parseCount(given);
  if (tokens) return tokens;
  throw new PosternError("invalid_config", `${name} ${quote(String(given))} is not valid: give ${COUNT_FORM}`);
}

/**
 * Checks a plan's rules and routes, and reads the keys and files that it names. With `only`, there are just the routes
 * that it or the plan names, and no other key is read.
 */
export async function prepareProxy(plan: ProxyPlan, env: NodeJS.ProcessEnv, only?: string[]): Promise<Settings> {
  const { sets, upstreamProxy } = plan;
  const allowed = await expandRules(plan.allow, sets, env);
  const profiles: Settings["profiles"] = {};
  for (const [name, { allow }] of Object.entries(plan.profiles)) {
    if (allow?.length) profiles[name] = await expandRules(allow, sets, env);
  }
  const secrets = await loadSecrets(plan, env);
  const rules = [...allowed, ...allowedBy(secrets, [...allowed, ...Object.values(profiles).flat()])];
  const budget = {
    tokens: tokensIn(plan.budget, "the budget"),
    daily: tokensIn(plan.dailyBudget, "proxy.dailyBudget"),
  };
  const named = upstreamProxy
    ? parseUpstreamProxy(upstreamProxy, "--upstream-proxy or proxy.upstreamProxy")
    : undefined;
  const chain = chainFrom(env, named, plan.noProxy);
  const ca = await loadCertificates(plan.ca, env);
  const routes = await Promise.all(planRoutes(plan.routes, plan.route, only).map((route) => withKey(route, env)));
  return { rules, secrets, profiles, sets, budget, routes, chain, ca, limits: plan.proxyLimits };
}
