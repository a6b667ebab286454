import { COMMAND } from "./table/command.ts";
import { NETWORK } from "./table/network.ts";
import { SANDBOX } from "./table/sandbox.ts";
import type { Section, Setting } from "./table/setting.ts";
import { WATCHER } from "./table/watcher.ts";

/** Every setting. The flags, the variables, the config's schema, the saved file and the reference page come from it. */
export const TABLE = { ...COMMAND, ...SANDBOX, ...NETWORK, ...WATCHER };

export type Table = typeof TABLE;
export type SettingName = keyof Table;

/** The table's parts, under their headings in the help. */
export const SECTIONS: Record<string, Section> = {
  "The command": COMMAND,
  "The sandbox": SANDBOX,
  "The network": NETWORK,
  "The watcher": WATCHER,
};

export const ROWS = Object.entries(TABLE) as [SettingName, Setting][];

export const variableFor = (name: string): string => `POSTERN_${name.replace(/[A-Z]/g, "_$&").toUpperCase()}`;

/** The name by which commander's flags and the saved file know a setting: its long flag in camel case. */
export const flagKey = (name: string, { flag = "" }: Setting): string =>
  /--(?:no-)?([\w-]+)/.exec(flag)?.[1]?.replace(/-(\w)/g, (_, letter) => letter.toUpperCase()) ?? name;
