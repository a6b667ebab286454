import { existsSync } from "node:fs";
import { join } from "node:path";
import { PosternError, quote, shellLine, validate } from "@postern/protocol";
import { userFolder } from "@postern/system";
import { hideWarning, shownFromSubfolder } from "./hide.ts";
import { configLayer, documentLayer, flagLayer, type Layer, variableLayers, withoutUndefined } from "./layers.ts";
import { asArguments, type Choices, choicesIn, keepChoices, nameOf, standing } from "./saved/choices.ts";
import { inWorkTree, readSaved, savedFolderIn, savedPlace } from "./saved/file.ts";
import { defaultsOf, type Values, valuesSchema } from "./schema.ts";
import type { CommandName, Setting } from "./table/setting.ts";
import { ROWS, type SettingName, TABLE } from "./table.ts";

/** A value in force that is not a default: a whole setting, one entry of a list, or one member of a map. */
export interface Given {
  name: SettingName;
  /** The list's entry, or the member's name. */
  part?: string;
  value: unknown;
  /** `config`, `saved`, `profile NAME`, a variable's name, `flag` or `option`. */
  source: string;
}

/** All that a command was told, from every source. It is frozen, and plain data. */
export type Plan = Values & {
  /** The config file that was read, whether it was named or is the user's usual one. */
  configFile?: string | undefined;
  given: Given[];
};

type Notice = (message: string) => void;

/** The saved choices that hold for each command of a project: whole kinds of them, or the config alone. */
const SAVED_FOR: { [Name in CommandName]?: (Setting["saved"] | SettingName)[] } = {
  log: ["config"],
  image: ["config"],
  run: ["sandbox", "network", "run"],
  config: ["sandbox", "network", "run"],
  compose: ["sandbox", "network"],
  watch: ["sandbox"],
  doctor: ["sandbox"],
};

/** `postern config` shows the plan of a run. */
const isForRun = (command: CommandName): boolean => command === "run" || command === "config";

/** The source of a setting, of a list's entry or of a map's member. `default` if none gave it. */
export const sourceOf = ({ given }: Pick<Plan, "given">, name: SettingName, part?: string): string =>
  given.findLast((one) => one.name === name && (part === undefined || one.part === part))?.source ?? "default";

function partsOf({ source, values }: Layer): Given[] {
  return (Object.entries(values) as [SettingName, unknown][]).flatMap(([name, value]): Given[] => {
    const { kind } = TABLE[name];
    if (kind === "list") return (value as string[]).map((part) => ({ name, part, value: part, source }));
    if (kind !== "map") return [{ name, value, source }];
    return Object.entries(value as object).map(([part, member]) => ({ name, part, value: member, source }));
  });
}

/** What is in force when each layer outranks those before it. A repeated entry takes its last place in its list. */
function merge(layers: Layer[]): Given[] {
  const inForce = new Map<string, Given>();
  for (const one of layers.flatMap(partsOf)) {
    const key = `${one.name} ${one.part}`;
    inForce.delete(key);
    inForce.set(key, one);
  }
  return [...inForce.values()];
}

function valuesOf(given: Given[]): Values {
  const values = [...new Set(given.map(({ name }) => name))].map((name) => {
    const parts = given.filter((one) => one.name === name);
    if (TABLE[name].kind === "list") return [name, parts.map(({ value }) => value)];
    if (TABLE[name].kind === "map") return [name, Object.fromEntries(parts.map(({ part, value }) => [part, value]))];
    return [name, parts[0]?.value];
  });
  const merged = Object.fromEntries(values);
  const schema = valuesSchema(ROWS.filter(([name, { kind }]) => name in merged || kind === "group"));
  return { ...defaultsOf(ROWS), ...validate(schema, merged, "invalid_config", "setting") } as Values;
}

export function frozen<Value>(value: Value): Value {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

const lastOf = (layers: Layer[], name: "workspace" | "config"): string | undefined =>
  layers.findLast(({ values }) => values[name])?.values[name];

/** What to resolve. */
interface Question {
  command: CommandName;
  /** The variables, then the flags or options. They outrank what is saved. */
  above: Layer[];
  /** The flags, some of which displace saved choices of other names. */
  typed: Choices;
  /** The config file for when none is named. Never one that is merely found nearby. */
  usualConfig: string | undefined;
  useSaved: boolean;
  env: NodeJS.ProcessEnv;
  notice: Notice | undefined;
}

/** The saved choices that hold for the command, as they apply in its work tree. */
function savedChoices({ command, above, typed, usualConfig, useSaved, env, notice }: Question): Choices {
  const kinds = SAVED_FOR[command];
  if (!kinds || !useSaved) return {};
  const fromConfig = (file = usualConfig) => file && configLayer(file).values.workspace;
  const workspace = lastOf(above, "workspace") ?? fromConfig(lastOf(above, "config"));
  if (!workspace && command === "watch") return {};
  const place = savedPlace(workspace, env);
  const saved = keepChoices(
    standing(readSaved(place), typed),
    (name, row) => kinds.includes(row.saved) || kinds.includes(name),
  );
  const hasValue = (entry: string) => {
    if (entry.includes("=") || env[entry] !== undefined) return true;
    notice?.(`the saved --env ${entry} is left out, since that variable is not set`);
    return false;
  };
  return choicesIn({
    ...saved,
    // With a task, the saved arguments of an agent are not wanted.
    ...(above.some(({ values }) => values.prompt !== undefined) && { command: undefined }),
    env: saved.env?.filter(hasValue),
    hide: inWorkTree(saved.hide, place),
    show: shownFromSubfolder(saved.show ?? [], place.subfolder),
  });
}

/** A watcher's requests choose their own profiles, so the one that was saved is laid over the top level. */
function profileLayer(name: string, { profiles = {}, mounts = [] }: Partial<Values>): Layer {
  const profile = Object.hasOwn(profiles, name) ? profiles[name] : undefined;
  if (!profile) {
    const fault = `this project has saved --profile ${quote(name)}, which is not in the config`;
    throw new PosternError("invalid_config", `${fault}: add it there, or run \`postern config unset profile\``);
  }
  const own = {
    ...profile,
    mounts: [...mounts, ...(profile.mounts ?? [])],
    workspace: undefined,
    kubernetes: undefined,
  };
  return { source: `profile ${name}`, values: withoutUndefined(own) };
}

/** Hides what no source names: the saved files themselves, and what was saved for a profile's own work tree. */
function withMoreHidden(values: Values, { command, useSaved, env }: Question): Values {
  if (!SAVED_FOR[command]?.includes("sandbox") || values.runner === "local") return values;
  const hiddenIn = (tree: string) => {
    const place = savedPlace(tree, env);
    return [...(useSaved ? inWorkTree(readSaved(place).hide, place) : []), ...savedFolderIn(tree, env)];
  };
  const profiles = Object.entries(values.profiles).map(([name, profile]) => {
    const tree = (!isForRun(command) || name === values.profile) && profile.workspace;
    return [name, tree ? { ...profile, hide: [...profile.hide, ...hiddenIn(tree)] } : profile];
  });
  const hide = [...values.hide, ...(values.workspace ? savedFolderIn(values.workspace, env) : [])];
  return { ...values, hide, profiles: Object.fromEntries(profiles) };
}

function checkCanHide({ runner, given }: Plan): void {
  const saved = given.filter(({ name, source }) => name === "hide" && source === "saved");
  if (runner !== "local" || saved.length === 0) return;
  const flags = shellLine(saved.flatMap(({ part = "" }) => ["--hide", part]));
  throw new PosternError(
    "invalid_config",
    `this project has saved ${flags}, and the local runner can hide nothing: use the docker runner, or go without what is saved, by --no-saved or the option saved: false`,
  );
}

/** Says which saved choices are in force, and which entries of `hide` do nothing. */
function report(plan: Plan, saved: Choices, notice: Notice): void {
  const used = keepChoices(saved, (name, { kind }, entry) => {
    const part = kind === "map" ? nameOf(entry) : kind === "list" ? entry : undefined;
    return sourceOf(plan, name, part) === "saved";
  });
  if (!plan.save && Object.keys(used).length > 0) notice(`using the saved ${shellLine(asArguments(used))}`);
  const workspace = plan.profiles[plan.profile ?? ""]?.workspace ?? plan.workspace;
  if (!workspace || plan.runner === "local") return;
  for (const { name, part = "", source } of plan.given) {
    // The config is for every project, and a saved entry was checked when it was typed.
    const isTyped = name === "hide" && !/^(config|saved|profile )/.test(source);
    const warning = isTyped && hideWarning(workspace, part, plan.hide);
    if (warning) notice(warning);
  }
}

function resolve(question: Question): Plan {
  const { command, above, typed, usualConfig, notice } = question;
  const choices = savedChoices(question);
  const saved = [flagLayer("saved", choices, "saved for this project: ")];
  const configFile = lastOf([...saved, ...above], "config") ?? usualConfig;
  const config = configFile ? [configLayer(configFile, command === "egress")] : [];
  if (!isForRun(command) && choices.profile !== undefined && typed.profile === undefined) {
    saved.push(profileLayer(choices.profile, config[0]?.values ?? {}));
  }
  const given = merge([...config, ...saved, ...above]);
  const plan = frozen({ ...withMoreHidden(valuesOf(given), question), configFile, given });
  if (command === "config") return plan;
  checkCanHide(plan);
  if (notice) report(plan, choices, notice);
  return plan;
}

/**
 * A command's plan: its flags over `POSTERN_*` variables, over what is saved for the project, over the config file.
 * `flags` is commander's object, with the words after `--` as `command`. Throws `invalid_config`.
 */
export function resolvePlan(
  command: CommandName,
  flags: object,
  { notice, env = process.env }: { notice?: Notice | undefined; env?: NodeJS.ProcessEnv } = {},
): Plan {
  const { workspace, saved } = flags as Partial<Values>;
  const here = isForRun(command) || command === "compose" ? "." : undefined;
  const typed = choicesIn(flags);
  const own = flagLayer("flag", { ...flags, command: typed.command, workspace: workspace ?? here });
  const usual = join(userFolder("CONFIG", env), "config.json");
  const usualConfig = command !== "egress" && existsSync(usual) ? usual : undefined;
  const above = [...variableLayers(env, command === "egress"), own];
  return resolve({ command, above, typed, usualConfig, useSaved: saved !== false, env, notice });
}

/** The plan of a watcher in a program. `options` are named as in a config file, and no `POSTERN_*` variable is read. */
export function planFromOptions(options: object = {}, notice?: Notice): Plan {
  const { config, saved, ...settings } = options as Record<string, unknown>;
  const above = [documentLayer("option", withoutUndefined(settings)), flagLayer("option", { config, saved })];
  const useSaved = saved !== false;
  return resolve({ command: "watch", above, typed: {}, usualConfig: undefined, useSaved, env: process.env, notice });
}
