import { isDeepStrictEqual } from "node:util";
import { boundSecrets, dotenvFileOf, expandRules, parseBinding, prepareProxy, UserSettings } from "@postern/egress";
import { shellLine, userPath } from "@postern/protocol";
import { type Plan, planFromOptions, SECTIONS } from "@postern/settings";
import { routeOfAgent } from "../agents/presets.ts";
import { checkSecretFile } from "../proxy/key-exposure.ts";
import type { StackPlan } from "./stack-file.ts";

/** The stack decides these itself. */
const OF_THE_STACK = ["runner", "keep", "fresh", "kubernetes", "portSockets"];

/** The settings in one place of a config file that differ from the defaults. Its containers lack this machine's paths. */
function configOf(plan: Plan, places: string[]): Record<string, unknown> {
  const [values, defaults]: Record<string, unknown>[] = [plan, planFromOptions()];
  const carried = Object.values(SECTIONS)
    .flatMap((section) => Object.entries(section))
    .filter(([name, { config = "", isPath }]) => places.includes(config) && !isPath && !OF_THE_STACK.includes(name))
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

/** How a stack's proxy gets its secrets. No value is written down. */
interface StackSecrets {
  /** For `proxy.secrets` in its config. */
  config: Record<string, object>;
  /** To take from the shell that starts the stack. */
  variables: string[];
  /** To mount. A dotenv file may be in the work tree, since no sandbox gets it. */
  files: string[];
  dotenvFiles: string[];
  /** Shell words that set some of the variables. The proxy's container has none of the user's programs. */
  assignments: string;
}

export function stackSecrets(plan: Plan, env: NodeJS.ProcessEnv): StackSecrets {
  const stack: StackSecrets = { config: {}, variables: [], files: [], dotenvFiles: [], assignments: "" };
  for (const [name, { hosts, file, command, dotenv: named }] of boundSecrets(plan)) {
    for (const host of hosts) parseBinding(host);
    const found = named ?? (file || command || env[name]?.trim() ? undefined : dotenvFileOf(name, plan.workspace));
    const dotenv = found && userPath(found, plan.workspace);
    if (dotenv) checkSecretFile(name, dotenv, plan);
    stack.config[name] = { hosts, file, dotenv };
    if (file) stack.files.push(file);
    else if (dotenv) stack.dotenvFiles = [...new Set([...stack.dotenvFiles, dotenv])];
    else stack.variables.push(name);
    if (command) stack.assignments += `${name}="$(${shellLine(["sh", "-c", command])})" `;
  }
  return stack;
}
