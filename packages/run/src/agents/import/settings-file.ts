import { extname } from "node:path";
import { isSecretName } from "@postern/system";
import JSON5 from "json5";
import * as TOML from "smol-toml";

export type Table = Record<string, unknown>;
export type LeaveOut = (what: string, why: string) => void;

export const MAY_HOLD_CREDENTIAL = "may hold a credential";

const JSON_FORMAT = { parse: JSON5.parse, stringify: (table: Table) => `${JSON.stringify(table, null, 2)}\n` };
const FORMATS: Record<string, { parse(text: string): unknown; stringify(table: Table): string }> = {
  ".json": JSON_FORMAT,
  ".jsonc": JSON_FORMAT,
  ".toml": TOML,
};

/** These are fitted one by one, and come back with the preset's own settings. */
const MCP_SERVERS = /^(mcp|mcp_?servers)$/i;

/** The agents' names for these settings, at the top of a file. */
const NOT_FOR_A_SANDBOX: [keys: RegExp, why: string][] = [
  [/^(env|shell_environment_policy|otel|telemetry)$/i, MAY_HOLD_CREDENTIAL],
  [/^(hooks|statusLine|fileSuggestion|notify|plugin|enabledPlugins|aws.*|.*Helper)$/, "needs this machine's programs"],
  [
    /^(sandbox.*|forceLogin.*|forced_login.*|projects|provider|model_?providers?|.*base_url)$/i,
    "is the preset's to set",
  ],
];

export const isTable = (value: unknown): value is Table =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);

const laidOver = (under: unknown, over: unknown): unknown =>
  isTable(under) && isTable(over)
    ? {
        ...under,
        ...Object.fromEntries(Object.entries(over).map(([key, value]) => [key, laidOver(under[key], value)])),
      }
    : over;

export const formatOf = (path: string) => FORMATS[extname(path)] ?? JSON_FORMAT;

export const isSettingsFile = (path: string): boolean => extname(path) in FORMATS;

/** A settings file without what must stay behind, and with the preset's own settings over it. Throws for bad syntax. */
export function cleanSettings(
  { path, text, preset }: { path: string; text: string; preset: string | undefined },
  holdsCredential: (text: string) => boolean,
  leaveOut: LeaveOut,
): string {
  function faultOf(key: string, value: unknown, atTop: boolean): string | undefined {
    const ruled = atTop && NOT_FOR_A_SANDBOX.find(([keys]) => keys.test(key));
    if (ruled) return ruled[1];
    // In a keybinding, "key" is a key of the keyboard.
    const isText = typeof value === "string" || Array.isArray(value);
    const named = isText ? isSecretName(key) && key !== "key" : /^(env|.*headers)$/i.test(key);
    return named || (typeof value === "string" && holdsCredential(`${key}=${value}`)) ? MAY_HOLD_CREDENTIAL : undefined;
  }
  function clean(value: unknown, trail: string[]): unknown {
    if (!isTable(value) && !Array.isArray(value)) return value;
    const kept = Object.entries(value).flatMap(([key, inner]) => {
      if (trail.length === 0 && MCP_SERVERS.test(key)) return [];
      const unsayable = holdsCredential(key);
      const fault = unsayable ? MAY_HOLD_CREDENTIAL : faultOf(key, inner, trail.length === 0);
      if (fault) leaveOut([...trail, unsayable ? "…" : key].join("."), fault);
      return fault ? [] : [[key, clean(inner, [...trail, key])] as const];
    });
    return Array.isArray(value) ? kept.map(([, inner]) => inner) : Object.fromEntries(kept);
  }
  const format = formatOf(path);
  const own = clean(text.trim() ? format.parse(text) : {}, []);
  return format.stringify((preset === undefined ? own : laidOver(own, format.parse(preset))) as Table);
}
