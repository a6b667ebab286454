import { PosternError, quote } from "@postern/protocol";
import { findConfig, loadSettings } from "./load.ts";
import type { Settings } from "./schema.ts";
import { numberIfNumeric } from "./variables.ts";

/** The flags of every command that starts a watcher. All but these two are settings under their own names. */
export interface HostFlags {
  config?: string | undefined;
  limit?: string[] | undefined;
  [setting: string]: unknown;
}

function limitFrom(flag: string): [string, unknown] {
  const [name = "", value] = flag.split(/=(.*)/s);
  if (value) return [name, numberIfNumeric(value)];
  throw new PosternError(
    "invalid_config",
    `--limit ${quote(flag)} has no value: use NAME=VALUE, as in memoryBytes=2GiB`,
  );
}

/** Flags over `POSTERN_*` variables over the config file. */
export function hostSettings({ config, limit = [], addHost, ...settings }: HostFlags): Settings {
  const given = { ...settings, hosts: addHost, limits: Object.fromEntries(limit.map(limitFrom)) };
  return loadSettings(given, findConfig(config, process.env), process.env);
}
