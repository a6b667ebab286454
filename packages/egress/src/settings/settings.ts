import { dirname } from "node:path";
import { decodeText, PosternError, parseDocument, quote, userPath, validate } from "@postern/protocol";
import { type Rule, splitList } from "../policy/rules.ts";
import type { BudgetSettings } from "../usage/budget.ts";
import { COUNT_FORM, parseCount } from "../usage/tokens.ts";
import { type Config, configSchema, type Limits } from "./config.ts";
import { load, loadCertificates, systemRoots } from "./files.ts";
import { keyFileVariable, planRoutes, type RouteDefinition, upstreamOf } from "./route-definitions.ts";
import { expandRules, type RuleSets } from "./rule-sets.ts";
import { type Chain, chainFrom, parseUpstreamProxy } from "./upstream-proxy.ts";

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

export interface GitAccess {
  remotes: GitRemote[];
  /** Let forced pushes and deletions through. */
  force: boolean;
}

/** All that a proxy needs, checked, with every file already read. */
export interface Settings {
  rules: Rule[];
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
  /** The same, from the system. A sandbox is not given these. */
  systemRoots: string[];
  limits: Limits;
}

export interface SettingFlags {
  allow?: string[];
  route?: string[];
  /** Keep only the routes with these names, and read no other key. */
  only?: string[];
  /** Read only this profile's rules, as those of every sandbox. Empty for no profile's. */
  soleProfile?: string;
  budget?: string;
  config?: string;
  upstreamProxy?: string;
  ca?: string[];
}

async function loadConfig(path: string | undefined): Promise<Config> {
  const check = (document: unknown) => validate(configSchema, document, "invalid_config", "setting");
  if (!path) return check({});
  const config = await load(`the config ${quote(path)}`, path, (bytes) => check(parseDocument(bytes)));
  const beside = (file: string) => userPath(file, dirname(userPath(path)));
  for (const route of Object.values(config.proxy.routes)) route.keyFile &&= beside(route.keyFile);
  config.proxy.ca = config.proxy.ca.map(beside);
  return config;
}

async function loadKey({ keyFile, keyVariable }: RouteDefinition, env: NodeJS.ProcessEnv): Promise<string | undefined> {
  const checked = (text: string, source: string) => {
    const key = text.trim();
    if (/^[ -~]{0,8192}$/.test(key)) return key || undefined;
    throw new PosternError("invalid_config", `${source} does not hold a key: give one line of printable ASCII`);
  };
  const fromFile = async (subject: string, path: string) => checked(await load(subject, path, decodeText), subject);
  if (keyFile) return fromFile(`the key file ${quote(keyFile)}`, keyFile);
  if (!keyVariable) return undefined;
  const key = checked(env[keyVariable] ?? "", keyVariable);
  const path = env[keyFileVariable(keyVariable)];
  // The path is not shown, since it is an easy slip to put the key itself in this variable.
  return key ?? (path ? fromFile(`the file named by ${keyFileVariable(keyVariable)}`, path) : undefined);
}

async function withKey(route: RouteDefinition, env: NodeJS.ProcessEnv): Promise<Route> {
  for (const kind of [{}, ...(route.otherKeys ?? [])]) {
    const key = await loadKey({ ...route, ...kind }, env);
    if (key) return { ...route, ...kind, key, upstream: upstreamOf({ ...route, ...kind }, env) };
  }
  return route;
}

function budgetIn(flag: string): number {
  const tokens = parseCount(flag);
  if (tokens) return tokens;
  throw new PosternError("invalid_config", `--budget ${quote(flag)} is not valid: give ${COUNT_FORM}`);
}

/** Gathers settings from the config, the environment and flags. Lists add up; otherwise the later source wins. */
export async function loadSettings(flags: SettingFlags, env: NodeJS.ProcessEnv): Promise<Settings> {
  const { proxy: config, profiles: own } = await loadConfig(flags.config || env.POSTERN_CONFIG);
  const { sets, limits } = config;
  const sole = own[flags.soleProfile ?? ""]?.allow ?? [];
  const rules = await expandRules(
    [...config.allow, ...sole, ...splitList(env.POSTERN_ALLOW), ...(flags.allow ?? [])],
    sets,
    env,
  );
  const profiles: Settings["profiles"] = {};
  for (const [name, { allow }] of flags.soleProfile === undefined ? Object.entries(own) : []) {
    if (allow.length > 0) profiles[name] = await expandRules(allow, sets, env);
  }
  const budget = {
    tokens: flags.budget === undefined ? config.budget : budgetIn(flags.budget),
    daily: config.dailyBudget,
  };
  const planned = planRoutes(config.routes, [...splitList(env.POSTERN_ROUTE), ...(flags.route ?? [])], flags.only);
  const proxyUrl = flags.upstreamProxy || config.upstreamProxy;
  const proxySource = flags.upstreamProxy ? "--upstream-proxy" : "proxy.upstreamProxy";
  const chain = chainFrom(env, proxyUrl ? parseUpstreamProxy(proxyUrl, proxySource) : undefined, config.noProxy);

  const ca = await loadCertificates([...config.ca, ...(flags.ca ?? [])], env);
  const routes = await Promise.all(planned.map((route) => withKey(route, env)));
  return { rules, profiles, sets, budget, routes, chain, ca, systemRoots: systemRoots(env), limits };
}
