import { splitList } from "@postern/egress";
import { shellLine } from "@postern/protocol";
import { hostSettings, limitsOf, resolveProfiles, type Settings, settingLayers } from "@postern/settings";
import { runSettings } from "../run-settings.ts";
import { type Choices, nameOf } from "./choices.ts";
import { savedPlace } from "./place.ts";
import { recall } from "./recall.ts";
import { readSaved } from "./saved-file.ts";
import { commandLooksSecret, looksSecret } from "./secrets.ts";

export interface SettingInForce {
  name: string;
  value: unknown;
  /** `default`, `config`, `saved`, `profile NAME`, or a variable's name. */
  source: string;
}

export interface InForce {
  project: string;
  savedFile: string;
  configFile: string | undefined;
  settings: SettingInForce[];
}

type Layer = [source: string, settings: object];

/** Lists to which each layer adds. */
const ADDING = /^(hide|hosts|mounts|allow|route|publish|forward|ca)$/;
/** The defaults that shape a run's sandbox. */
const MAIN_DEFAULTS = /^(image|runner|workPath|root|state|protectGit|limits\.(memoryBytes|tmpBytes|cpus|processes))$/;
const NOT_SETTINGS = /^(\$schema|version|configFile|workspace)$/;

/** Nested settings under dotted names. Those of the proxy that a flag also gives go by the flag's name. */
function flatten(settings: object, prefix = ""): [string, unknown][] {
  return Object.entries(settings).flatMap(([key, value]): [string, unknown][] => {
    const name = (prefix + key).replace(/^proxy\.(?=(allow|ca|upstreamProxy)$)/, "");
    if (value === undefined || NOT_SETTINGS.test(name)) return [];
    if (ADDING.test(name)) return [value].flat().map((entry) => [name, entry]);
    return value && typeof value === "object" && !Array.isArray(value) ? flatten(value, `${name}.`) : [[name, value]];
  });
}

function savedLayer({ limit = [], env = [], command, ...others }: Choices): object {
  const byName = (entries: string[]) =>
    Object.fromEntries(entries.map((entry) => [nameOf(entry), entry.split(/=(.*)/s)[1] ?? `$${entry}`]));
  const line = command && (commandLooksSecret(command, process.env) ? HIDDEN : shellLine(command));
  return { ...others, command: line, limits: byName(limit), env: byName(env) };
}

function defaultLayer(saved: Choices, workspace: string | undefined, settings: Settings): object {
  const { root, state, image = resolveProfiles(settings, {}).get("")?.image } = runSettings({ ...saved, workspace });
  return {
    workPath: "/work",
    ...settings,
    image,
    root,
    state,
    limits: limitsOf(settings),
    hide: [],
    hosts: [],
    mounts: [],
  };
}

const HIDDEN = "(hidden)";

/** Each setting that `postern run` would use in this work tree, with its source. `all` adds the minor defaults. */
export function settingsInForce(workspace: string | undefined, all: boolean, notice: (text: string) => void): InForce {
  const { env } = process;
  const place = savedPlace(workspace);
  const saved = recall(readSaved(place), place, env, notice);
  const settings = hostSettings({ config: saved.config });
  const given: Layer[] = settingLayers(settings.configFile, env);
  const layers: Layer[] = [
    ["default", defaultLayer(saved, workspace, settings)],
    // An agent's own image outranks these two, though not a saved one.
    ...given.map(([source, layer]): Layer => [source, saved.agent ? { ...layer, image: undefined } : layer]),
    ["POSTERN_ALLOW", { allow: splitList(env.POSTERN_ALLOW) }],
    ["POSTERN_ROUTE", { route: splitList(env.POSTERN_ROUTE) }],
    ["saved", savedLayer(saved)],
    [`profile ${saved.profile}`, settings.profiles[saved.profile ?? ""] ?? {}],
  ];
  const rows = new Map<string, SettingInForce>();
  for (const [source, layer] of layers) {
    for (const [name, value] of flatten(layer)) {
      const key = ADDING.test(name) ? `${name} ${JSON.stringify(value)}` : name;
      const isSecret = typeof value === "string" && looksSecret(`${name.split(".").at(-1)}=${value}`, env);
      if (source === "default" && !all && !MAIN_DEFAULTS.test(name)) continue;
      rows.set(key, { name, value: isSecret ? HIDDEN : value, source });
    }
  }
  const order = ({ name, source }: SettingInForce) => `${Number(source === "default")}${name}`;
  const sorted = [...rows.values()].sort((one, other) => order(one).localeCompare(order(other), "en"));
  return { project: place.project, savedFile: place.file, configFile: settings.configFile, settings: sorted };
}
