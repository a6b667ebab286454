import { MAX_DELAY_MS, text } from "@postern/protocol";
import * as z from "zod";
import { sandboxLimits } from "./limits.ts";
import type { Kinds, Setting } from "./table/setting.ts";
import { ROWS, type SettingName, TABLE, type Table } from "./table.ts";
import * as types from "./types.ts";

type ValueOf<Row extends Setting> = Row extends { schema(types: never): infer Schema }
  ? z.output<Schema>
  : Kinds[Row["kind"]];

type FieldOf<Row extends Setting> = Row extends { default: unknown } | { kind: "list" }
  ? z.ZodPrefault<z.ZodType<ValueOf<Row>>>
  : z.ZodOptional<z.ZodType<ValueOf<Row>>>;

type NamesWith<Trait> = { [Name in SettingName]: Table[Name] extends Trait ? Name : never }[SettingName];
type Fields<Names extends SettingName> = { [Name in Names]: FieldOf<Table[Name]> };

/** The type of a kind of value, as a flag gives it. */
export function typeOfKind(kind: keyof Kinds, word = text): z.ZodType {
  if (kind === "text") return word;
  if (kind === "switch") return z.boolean();
  if (kind === "integer") return z.int();
  return kind === "seconds"
    ? z
        .number()
        .positive()
        .max(MAX_DELAY_MS / 1000)
    : z.array(word);
}

const defaultOf = ({ kind, default: usual }: Setting) => usual ?? (kind === "list" ? [] : undefined);

/** The defaults of these rows. Those of a group's members are its schema's to fill in. */
export const defaultsOf = (rows: typeof ROWS): object =>
  Object.fromEntries(rows.map(([name, row]) => [name, defaultOf(row)]).filter(([, usual]) => usual !== undefined));

function fieldOf(name: SettingName): z.ZodType {
  if (name === "profiles") return profiles();
  const row: Setting = TABLE[name];
  // What only a flag can give is checked by the code that uses it, which has more to say about an empty value.
  const type = row.schema?.(types) ?? typeOfKind(row.kind, row.config ? types.filled : text);
  const usual = defaultOf(row);
  return (usual === undefined ? type.optional() : type.prefault(usual)).describe(row.help);
}

/** The fields of one place in the config file, under their names there: all of them, or those that `given` has. */
function fieldsAt<Place extends Setting["config"]>(place: Place, given?: object) {
  const rows = ROWS.filter(([name, { config, key = name }]) => config === place && (!given || key in given));
  const fields = rows.map(([name, { key = name }]) => [key, fieldOf(name)]);
  return Object.fromEntries(fields) as Fields<NamesWith<{ config: Place }>>;
}

const profile = () =>
  z.strictObject({
    ...fieldsAt("profile"),
    workspace: types.filled
      .nullable()
      .optional()
      .describe("A work tree of its own; null for an empty one that is thrown away"),
    allow: z.array(text).optional().describe("What its sandboxes may reach, beside proxy.allow"),
    limits: sandboxLimits().default({}).describe("Its own limits"),
    kubernetes: types.placement().optional().describe("Where its pods go"),
  });

const profiles = () =>
  z
    .record(z.string().regex(/^[\w.-]{1,64}$/, "is not a plain name"), profile())
    .default({})
    .describe(TABLE.profiles.help);

/** The `version` of a file that users may edit. Only a higher number tells of a newer Postern. */
export const formatVersion = z
  .literal(1, {
    error: ({ input }) => {
      if (Number.isInteger(Number(input)) && Number(input) > 1) return "must be 1: this file is for a newer Postern";
      return typeof input === "string" ? "must be the number 1, without quotes" : "must be the number 1";
    },
  })
  .optional();

/** Of the config file. With a `document`, it has only the fields that this needs. */
export const configSchemaFor = (document?: { proxy?: unknown }) =>
  z.strictObject({
    $schema: z.string().optional(),
    version: formatVersion,
    ...fieldsAt("top", document),
    ...fieldsAt("profile", document),
    proxy: z.strictObject(fieldsAt("proxy", document && Object(document.proxy))).optional(),
  });

export const configSchema = z.lazy(configSchemaFor);

/** Every setting under its name in the table. */
export type Values = z.output<
  z.ZodObject<Omit<Fields<SettingName>, "profiles"> & { profiles: ReturnType<typeof profiles> }>
>;

/** Of these rows' values, under their names in the table. */
export const valuesSchema = (rows: typeof ROWS) =>
  z.strictObject(Object.fromEntries(rows.map(([name]) => [name, fieldOf(name)])));

/** What a watcher needs of a plan. */
export type Settings = Pick<Values, NamesWith<{ config: "top" | "profile" }>> & {
  configFile?: string | undefined;
};

/** What a proxy needs of a plan. */
export type ProxyPlan = Pick<Values, NamesWith<{ config: "proxy" }> | "route" | "secret" | "profiles" | "workspace">;
