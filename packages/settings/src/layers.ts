import { readFileSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf, messageOf, PosternError, parseConfig, quote, userPath, validate } from "@postern/protocol";
import type * as z from "zod";
import { LIMITS } from "./limits.ts";
import { configSchemaFor, type Values, valuesSchema } from "./schema.ts";
import { serviceFrom } from "./services.ts";
import type { Setting } from "./table/setting.ts";
import { flagKey, ROWS, variableFor } from "./table.ts";

/** What one source gives, checked, under the table's names and with absolute paths. It has no defaults. */
export interface Layer {
  source: string;
  values: Partial<Values>;
}

const MAX_CONFIG_BYTES = 1024 * 1024;

const refusal = (message: string) => new PosternError("invalid_config", message);

export const withoutUndefined = (values: object): Record<string, unknown> =>
  Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined));

function check(schema: z.ZodType, values: unknown, prefix: string): void {
  try {
    validate(schema, values, "invalid_config", "setting");
  } catch (error) {
    throw refusal(prefix + messageOf(error));
  }
}

function withAbsolutePaths(given: object, base: string): Partial<Values> {
  const absolute = (path: string) => path && userPath(path, base);
  const values: Partial<Values> = structuredClone(withoutUndefined(given));
  for (const [name, { isPath }] of ROWS) {
    const paths = values[name] as string | string[] | undefined;
    if (isPath && paths)
      Object.assign(values, { [name]: Array.isArray(paths) ? paths.map(absolute) : absolute(paths) });
  }
  const profiles = Object.values(values.profiles ?? {});
  for (const profile of profiles) if (profile.workspace) profile.workspace = absolute(profile.workspace);
  for (const mount of [values, ...profiles].flatMap(({ mounts = [] }) => mounts)) mount.source = absolute(mount.source);
  for (const route of Object.values(values.routes ?? {})) if (route.keyFile) route.keyFile = absolute(route.keyFile);
  for (const secret of Object.values(values.secrets ?? {})) if (secret.file) secret.file = absolute(secret.file);
  return values;
}

function valuesLayer(source: string, values: object, prefix: string): Layer {
  const rows = ROWS.filter(([name]) => name in values);
  if (rows.length > 0) check(valuesSchema(rows), values, prefix);
  return { source, values: withAbsolutePaths(values, ".") };
}

/** A config of format 1 may have `onGuardLoss`, which has nothing left to govern. */
function withoutRetired(document: unknown): unknown {
  if (typeof document !== "object" || document === null || !("onGuardLoss" in document)) return document;
  const { onGuardLoss: _, ...rest } = document;
  return rest;
}

/** The layer of a document in the config file's form, whose relative paths start at `base`. */
export function documentLayer(source: string, document: unknown, base = ".", prefix = ""): Layer {
  check(configSchemaFor(Object(document)), withoutRetired(document), prefix);
  const top = document as Record<string, unknown>;
  const proxy = (top.proxy ?? {}) as Record<string, unknown>;
  const values = ROWS.map(([name, { config, key = name }]) => [
    name,
    config && (config === "proxy" ? proxy : top)[key],
  ]);
  return { source, values: withAbsolutePaths(Object.fromEntries(values), base) };
}

function readConfig(file: string, subject: string): unknown {
  const unusable = (fault: string) => refusal(`${subject} ${fault}: check --config and POSTERN_CONFIG`);
  let bytes: Buffer | undefined;
  try {
    const stats = statSync(file);
    if (stats.isFile() && stats.size <= MAX_CONFIG_BYTES) bytes = readFileSync(file);
  } catch (error) {
    throw unusable(codeOf(error) === "ENOENT" ? "does not exist" : `cannot be read (${codeOf(error)})`);
  }
  if (!bytes) throw unusable(statSync(file).isDirectory() ? "is a folder" : "is not a JSON file of up to 1 MiB");
  try {
    return parseConfig(bytes);
  } catch (error) {
    throw refusal(`${subject} ${messageOf(error)}`);
  }
}

/** The keys of a config file that a proxy reads. The others may be meant for a watcher on another machine. */
function proxyPart(document: unknown): unknown {
  if (typeof document !== "object" || document === null || Array.isArray(document)) return document;
  const { proxy, profiles } = document as { proxy?: unknown; profiles?: Record<string, { allow?: unknown } | null> };
  const rules = Object.entries(profiles ?? {}).map(([name, profile]) => [name, { allow: profile?.allow }]);
  return { proxy, profiles: Object.fromEntries(rules) };
}

export function configLayer(file: string, forProxy = false): Layer {
  const subject = `config ${quote(file)}`;
  const document = readConfig(file, subject);
  return documentLayer("config", forProxy ? proxyPart(document) : document, dirname(file), `${subject}: `);
}

/** Text from a flag or a variable, as a number if it is one. Anything else is left for the schema to name. */
const numberIfNumeric = (text: string): number | string => (/^\s*-?\d+(\.\d+)?\s*$/.test(text) ? Number(text) : text);

function valueOfVariable(variable: string, text: string, { kind, separator = /[\s,]+/ }: Setting): unknown {
  if (kind === "text") return text;
  if (kind === "list") {
    const entries = text.split(separator);
    return entries.map((entry) => entry.trim()).filter(Boolean);
  }
  if (kind !== "switch") return numberIfNumeric(text);
  if (/^(1|true|yes|on)$/i.test(text)) return true;
  if (/^(0|false|no|off)$/i.test(text)) return false;
  throw refusal(`${variable} is ${quote(text)}: use true or false`);
}

/** A layer for each `POSTERN_*` variable, under its name. An empty variable counts as unset. */
export function variableLayers(env: NodeJS.ProcessEnv, forProxy = false): Layer[] {
  const layerOf = (name: string, read: (text: string, variable: string) => object) => {
    const variable = variableFor(name);
    const text = env[variable];
    return text ? valuesLayer(variable, read(text, variable), `${variable}: `) : [];
  };
  const rows = ROWS.filter(([, { variable, commands }]) => variable && (!forProxy || commands?.includes("egress")));
  const limits = forProxy ? [] : Object.keys(LIMITS);
  return [
    ...rows.flatMap(([name, row]) =>
      layerOf(name, (text, variable) => ({ [name]: valueOfVariable(variable, text, row) })),
    ),
    ...limits.flatMap((name) =>
      layerOf(`limit_${name}`, (text) => ({ limits: { [name]: numberIfNumeric(text.trim()) } })),
    ),
  ];
}

function limitFrom(flag: string): [string, unknown] {
  const [name = "", value] = flag.split(/=(.*)/s);
  if (value) return [name, numberIfNumeric(value)];
  throw refusal(`--limit ${quote(flag)} has no value: use NAME=VALUE, as in memoryBytes=2GiB`);
}

/** The layer of typed or saved flags. Those that are a command's own, such as `--json`, are passed over. */
export function flagLayer(source: string, flags: object, prefix = ""): Layer {
  const given = flags as Record<string, unknown>;
  const rows = ROWS.filter(([, { flag, saved }]) => flag || saved);
  const values = Object.fromEntries(rows.map(([name, row]) => [name, given[flagKey(name, row)]]));
  const mapOf = (entries: unknown, read: (entry: string) => [string, unknown]) =>
    entries && Object.fromEntries((entries as string[]).map(read));
  const maps = { limits: mapOf(given.limit, limitFrom), services: mapOf(given.service, serviceFrom) };
  return valuesLayer(source, withoutUndefined({ ...values, ...maps }), prefix);
}
