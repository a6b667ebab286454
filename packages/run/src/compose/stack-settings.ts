import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { formatRule, loadSettings as loadProxySettings, ROUTE_NAME } from "@postern/egress";
import { userPath } from "@postern/protocol";
import { loadSettings, type Settings } from "@postern/settings";
import { routeOfAgent } from "../agents/requirements.ts";
import type { ProxyFlags } from "../proxy/proxy-flags.ts";
import type { StackPlan } from "./stack-file.ts";

/** The stack decides these itself, or they name things of this machine that its containers do not have. */
const OF_THE_STACK = "mailbox workspace root state egress runner keep fresh guestNode kubernetes proxy configFile";

/** The settings that differ from the defaults, so that a stack is as strict as `postern run` would be. */
export function watcherConfig(settings: Settings): object {
  const defaults: Record<string, unknown> = loadSettings({});
  const carried = ([name, value]: [string, unknown]) =>
    !OF_THE_STACK.split(" ").includes(name) && !isDeepStrictEqual(value, defaults[name]);
  return Object.fromEntries(Object.entries(settings).filter(carried));
}

type ProxyConfig = { allow?: string[]; routes?: Record<string, object>; ca?: string[] };

/** The proxy's part of a stack. As under `postern run`, only a route that is named gets its key. */
export async function proxyPlan(
  { allow = [], route = [], agent }: ProxyFlags,
  settings: Settings,
): Promise<Pick<StackPlan, "proxyConfig" | "keyVariables" | "keyFiles" | "caFiles">> {
  const { ca = [], ...config } = (settings.proxy ?? {}) as ProxyConfig;
  const only = [
    ...route.map((flag) => flag.replace(/=.*/s, "")),
    ...Object.keys(config.routes ?? {}),
    ...(agent === undefined ? [] : [routeOfAgent(agent)]),
  ];
  const flags = { allow, route: route.filter((flag) => !ROUTE_NAME.test(flag)), only, config: settings.configFile };
  // Sets are spelled out here, since @npm means this machine's npm. No key is read.
  const forNpm = Object.entries(process.env).filter(([name]) => /^(PATH|HOME|npm_config_.*)$/i.test(name));
  const { routes, rules, profiles } = await loadProxySettings(flags, Object.fromEntries(forNpm));
  const caFiles = [...new Set(ca.map((file) => userPath(file, dirname(userPath(settings.configFile ?? ".")))))];
  const resolved = routes.map(({ name, upstream, keyFile }) => [name, { ...config.routes?.[name], upstream, keyFile }]);
  const proxy = { ...config, allow: rules.map(formatRule), routes: Object.fromEntries(resolved), ca: caFiles };
  const ruled = Object.entries(profiles).map(([name, own]) => [name, { allow: own.map(formatRule) }]);
  return {
    proxyConfig: { proxy, ...(ruled.length > 0 && { profiles: Object.fromEntries(ruled) }) },
    keyVariables: routes
      .filter(({ keyFile }) => !keyFile)
      .flatMap((one) => [one, ...(one.otherKeys ?? [])])
      .flatMap(({ keyVariable = [], upstreamVariable = [] }) => [keyVariable, upstreamVariable].flat()),
    keyFiles: [...new Set(routes.flatMap(({ keyFile }) => keyFile ?? []))],
    caFiles,
  };
}
