import { isDeepStrictEqual } from "node:util";
import { expandRules, prepareProxy, UserSettings } from "@postern/egress";
import { type Plan, planFromOptions, SECTIONS } from "@postern/settings";
import { routeOfAgent } from "../agents/presets.ts";
import type { StackSecrets } from "../proxy/stack-secrets.ts";
import type { StackPlan } from "./stack-file.ts";

/** The stack decides these itself, or they name things of this machine that its containers do not have. */
const OF_THE_STACK = [
  "mailbox",
  "workspace",
  "root",
  "state",
  "egress",
  "runner",
  "keep",
  "fresh",
  "guestNode",
  "kubernetes",
  "portSockets",
];

/** The settings in one place of a config file that differ from the defaults. */
function configOf(plan: Plan, places: string[]): Record<string, unknown> {
  const [values, defaults]: Record<string, unknown>[] = [plan, planFromOptions()];
  const carried = Object.values(SECTIONS)
    .flatMap((section) => Object.entries(section))
    .filter(([name, { config = "" }]) => places.includes(config) && !OF_THE_STACK.includes(name))
    .filter(([name]) => !isDeepStrictEqual(values?.[name], defaults?.[name]));
  return Object.fromEntries(carried.map(([name, { key = name }]) => [key, values?.[name]]));
}

/** The watcher's config file, so that a stack is as strict as `postern run` would be. It withholds secrets by their names. */
export const watcherConfig = (plan: Plan, { config: secrets }: StackSecrets): object => ({
  ...configOf(plan, ["top", "profile"]),
  ...(Object.keys(secrets).length > 0 && { proxy: { secrets } }),
});

/** The proxy's part of a stack. As under `postern run`, only a route that is named gets its key. */
export async function proxyPlan(
  plan: Plan,
  secrets: StackSecrets,
): Promise<Pick<StackPlan, "proxyConfig" | "proxyVariables" | "keyVariables" | "keyFiles" | "caFiles">> {
  const { agent, ca } = plan;
  // The proxy reads the registries' settings itself, from the files and variables that they are found in here.
  const user = new UserSettings(process.env);
  const ruled = Object.entries(plan.profiles).flatMap(([name, { allow }]) =>
    allow?.length ? [[name, { allow }] as const] : [],
  );
  await expandRules([plan.allow, ...ruled.map(([, { allow }]) => allow)].flat(), plan.sets, process.env, user);
  const ofAgent = agent === undefined ? [] : [routeOfAgent(agent)];
  // No key is read.
  const { routes } = await prepareProxy({ ...plan, allow: [], profiles: {}, secret: [], secrets: {} }, {}, ofAgent);
  const resolved = routes.map(({ name, upstream, keyFile }) => [name, { ...plan.routes[name], upstream, keyFile }]);
  const proxy = {
    ...configOf(plan, ["proxy"]),
    allow: plan.allow,
    routes: Object.fromEntries(resolved),
    secrets: Object.keys(secrets.config).length > 0 ? secrets.config : undefined,
    ca,
  };
  return {
    proxyConfig: { proxy, ...(ruled.length > 0 && { profiles: Object.fromEntries(ruled) }) },
    keyVariables: routes
      .filter(({ keyFile }) => !keyFile)
      .flatMap((one) => [one, ...(one.otherKeys ?? [])])
      .flatMap(({ keyVariable = [], upstreamVariable = [] }) => [keyVariable, upstreamVariable].flat())
      .concat(secrets.variables, [...user.variablesRead]),
    keyFiles: [...new Set(routes.flatMap(({ keyFile }) => keyFile ?? []).concat(secrets.files, [...user.filesRead]))],
    proxyVariables: user.places,
    caFiles: ca,
  };
}
