import { shellLine } from "@postern/protocol";
import { commandLooksSecret, looksSecret } from "@postern/system";
import type { Given, Plan } from "./plan.ts";
import { DEFAULT_IMAGE, limitsOf } from "./profiles.ts";
import { nameOf } from "./saved/choices.ts";
import type { Setting } from "./table/setting.ts";
import { ROWS, type SettingName, TABLE } from "./table.ts";

export interface SettingInForce {
  name: string;
  value: unknown;
  /** `default`, `config`, `saved`, `profile NAME`, or a variable's name. */
  source: string;
}

/** The defaults that shape a run's sandbox. */
const MAIN_DEFAULTS = /^(image|runner|workPath|root|state|protectGit|limits\.(memoryBytes|tmpBytes|cpus|processes))$/;
const HIDDEN = "(hidden)";

/** Nested settings under dotted names. */
const flatten = (name: string, value: unknown): [string, unknown][] =>
  typeof value === "object" && value !== null && !Array.isArray(value)
    ? Object.entries(value).flatMap(([key, member]) => flatten(`${name}.${key}`, member))
    : [[name, value]];

/** What is given as rows: a list has one for each entry. The proxy's settings that have a flag go by its name. */
function rowsOf({ name, part, value }: Omit<Given, "source">, env: NodeJS.ProcessEnv): [string, unknown][] {
  const { kind, config, flag, key = name }: Setting = TABLE[name];
  const words = value as string[];
  if (name === "command") return [[name, commandLooksSecret(words, env) ? HIDDEN : shellLine(words)]];
  if (name === "variables" && part) return [[`env.${nameOf(part)}`, part.split(/=(.*)/s)[1] ?? `$${part}`]];
  const shown = config === "proxy" && !flag ? `proxy.${key}` : name;
  if (Array.isArray(value)) return value.map((entry) => [shown, entry]);
  return flatten(kind === "map" && part ? `${shown}.${part}` : shown, value);
}

const wholes = (values: object, source: string): Given[] =>
  Object.entries(values).map(([name, value]) => ({ name: name as SettingName, value, source }));

/** Each setting of a run's plan with its source, and with no secret. `all` adds the minor defaults. */
export function describePlan(plan: Plan, all: boolean, env = process.env): SettingInForce[] {
  const { workPath = "/work", image = DEFAULT_IMAGE } = plan;
  const filled = { ...plan, workPath, image, limits: limitsOf(plan) };
  const defaults = ROWS.filter(([name, { config }]) => config && name !== "profiles" && !Array.isArray(plan[name]));
  const profiles = plan.given.find(({ name }) => name === "profiles")?.value as Record<string, object> | undefined;
  const layers = [
    ...wholes(Object.fromEntries(defaults.map(([name]) => [name, filled[name]])), "default"),
    ...plan.given,
    ...wholes(profiles?.[plan.profile ?? ""] ?? {}, `profile ${plan.profile}`),
  ];
  const rows = new Map<string, SettingInForce>();
  for (const { source, ...given } of layers) {
    if (given.name === "workspace" || source === "flag") continue;
    const isList = given.name === "mounts" || (TABLE[given.name].kind === "list" && given.name !== "variables");
    for (const [name, value] of rowsOf(given, env)) {
      if (value === undefined || (source === "default" && !all && !MAIN_DEFAULTS.test(name))) continue;
      const isSecret = typeof value === "string" && looksSecret(`${name.split(".").at(-1)}=${value}`, env);
      rows.set(isList ? `${name} ${JSON.stringify(value)}` : name, { name, value: isSecret ? HIDDEN : value, source });
    }
  }
  const order = ({ name, source }: SettingInForce) => `${Number(source === "default")}${name}`;
  return [...rows.values()].sort((one, other) => order(one).localeCompare(order(other), "en"));
}
