import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf, PosternError, parseDocument, quote, userPath, validate } from "@postern/protocol";
import { type Settings, type SettingsInput, settingsSchema } from "./schema.ts";
import { userFolder } from "./user-folders.ts";
import { settingsFromVariables } from "./variables.ts";

const PATH_SETTINGS = ["mailbox", "workspace", "root", "state", "egress", "guestNode"] as const;
const MAX_CONFIG_BYTES = 1024 * 1024;

function checked(source: string, layer: unknown): SettingsInput {
  try {
    validate(settingsSchema, layer, "invalid_config", "setting");
    return layer as SettingsInput;
  } catch (error) {
    throw new PosternError("invalid_config", source + messageOf(error));
  }
}

function withAbsolutePaths(layer: SettingsInput, base: string): SettingsInput {
  const absolute = (path: string) => userPath(path, base);
  const result = structuredClone(layer);
  for (const name of PATH_SETTINGS) if (result[name]) result[name] = absolute(result[name]);
  for (const profile of Object.values(result.profiles ?? {})) {
    if (profile.workspace) profile.workspace = absolute(profile.workspace);
  }
  for (const { mounts = [] } of [result, ...Object.values(result.profiles ?? {})]) {
    for (const mount of mounts) mount.source = absolute(mount.source);
  }
  return result;
}

function readConfig(file: string): SettingsInput {
  const source = `config ${quote(file)}`;
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile() || stats.size > MAX_CONFIG_BYTES) {
    const fault = stats ? "is not a JSON file of up to 1 MiB" : "does not exist";
    throw new PosternError("invalid_config", `${source} ${fault}: check --config and POSTERN_CONFIG`);
  }
  let document: unknown;
  try {
    document = parseDocument(readFileSync(file));
  } catch (error) {
    throw new PosternError("invalid_config", `${source} ${messageOf(error)}`);
  }
  return withAbsolutePaths(checked(`${source}: `, document), dirname(file));
}

/** The config that the user named, or the one in their config folder. Never one that is merely found nearby. */
export function findConfig(named: string | undefined, env: NodeJS.ProcessEnv): string | undefined {
  const chosen = named || env.POSTERN_CONFIG;
  if (chosen) return userPath(chosen);
  const usual = join(userFolder("CONFIG", env), "config.json");
  return existsSync(usual) ? usual : undefined;
}

type Layer = [source: string, settings: SettingsInput];

/** What the config file gives, under `config`, and then what each variable does, under its name. */
export function settingLayers(configFile: string | undefined, env: NodeJS.ProcessEnv): Layer[] {
  const layers: Layer[] = configFile ? [["config", readConfig(configFile)]] : [];
  for (const [name, layer] of settingsFromVariables(env)) {
    layers.push([name, withAbsolutePaths(checked(`${name}: `, layer), ".")]);
  }
  return layers;
}

/** Lays `given` over the variables in `env`, and those over the config file. Throws `invalid_config`. */
export function loadSettings(given: object, configFile?: string, env: NodeJS.ProcessEnv = {}): Settings {
  const defined = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
  const layers = [
    ...settingLayers(configFile, env).map(([, layer]) => layer),
    withAbsolutePaths(checked("", defined), "."),
  ];
  const merged = Object.assign({}, ...layers, {
    limits: Object.assign({}, ...layers.map(({ limits }) => limits)),
    env: Object.fromEntries(layers.flatMap(({ env = {} }) => Object.entries(env))),
    hosts: layers.flatMap(({ hosts = [] }) => hosts),
    hide: layers.flatMap(({ hide = [] }) => hide),
  });
  return { ...validate(settingsSchema, merged, "invalid_config", "setting"), configFile };
}
