import { MAX_DELAY_MS, text } from "@postern/protocol";
import * as z from "zod";
import { sandboxLimits } from "./limits.ts";
import type { Kinds, Setting } from "./table/setting.ts";
import { ROWS, type SettingName, TABLE, type Table } from "./table.ts";
import { filled, placement, TYPES } from "./types.ts";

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

function fieldOf({ kind, schema, config, help, default: usual = kind === "list" ? [] : undefined }: Setting) {
  // What only a flag can give is checked by the code that uses it, which has more to say about an empty value.
  const type = schema?.(TYPES) ?? typeOfKind(kind, config ? filled : text);
  return (usual === undefined ? type.optional() : type.prefault(usual)).describe(help);
}

const FIELDS = Object.fromEntries(ROWS.map(([name, row]) => [name, fieldOf(row)])) as unknown as Fields<SettingName>;

/** The fields of one place in the config file, under their names there. */
function fieldsAt<Place extends Setting["config"]>(place: Place) {
  const fields = ROWS.filter(([, { config }]) => config === place).map(([name, { key = name }]) => [key, FIELDS[name]]);
  return Object.fromEntries(fields) as Fields<NamesWith<{ config: Place }>>;
}

export const profileSchema = z.strictObject({
  ...fieldsAt("profile"),
  workspace: filled.nullable().optional().describe("A work tree of its own; null for an empty one that is thrown away"),
  allow: z.array(text).optional().describe("What its sandboxes may reach, beside proxy.allow"),
  limits: sandboxLimits.partial().default({}).describe("Its own limits"),
  kubernetes: placement.optional().describe("Where its pods go"),
});

const profiles = z
  .record(z.string().regex(/^[\w.-]{1,64}$/, "is not a plain name"), profileSchema)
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

export const configSchema = z.strictObject({
  $schema: z.string().optional(),
  version: formatVersion,
  ...fieldsAt("top"),
  ...fieldsAt("profile"),
  profiles,
  proxy: z.strictObject(fieldsAt("proxy")).optional(),
});

/** Every setting under its name in the table. */
export const valuesSchema = z.strictObject({ ...FIELDS, profiles });

export type Values = z.output<typeof valuesSchema>;

/** What a watcher needs of a plan. */
export type Settings = Pick<Values, NamesWith<{ config: "top" | "profile" }>> & {
  configFile?: string | undefined;
};

/** What a proxy needs of a plan. */
export type ProxyPlan = Pick<Values, NamesWith<{ config: "proxy" }> | "route" | "secret" | "profiles" | "workspace">;
