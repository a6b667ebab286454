import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import * as z from "zod";
import { readSmall } from "../trusted-files.ts";

/** The name is as `git config --list` spells it: lower case, apart from a subsection. */
export type Setting = [name: string, value: string];
export const Settings = z.array(z.tuple([z.string(), z.string()]));

const ESCAPES: Record<string, string> = { n: "\n", t: "\t", b: "\b", "\n": "" };
const MAX_INCLUDE_DEPTH = 10;

const TOKEN =
  /[#;][^\n]*|\[(?<section>[\w.-]+)[ \t]*(?:"(?<subsection>(?:\\.|[^"\\\n])*)")?\]|(?<key>[a-z][a-z\d-]*)[ \t]*(?:=(?<value>(?:"(?:\\[\s\S]|[^"\\\n])*"|\\[\s\S]|[^"\\\n#;])*))?/gi;

/** Git itself is not asked, because a watcher need not have it, and it never sees a config that a sandbox wrote. */
export function parseConfig(text: string): Setting[] {
  const settings: Setting[] = [];
  let section = "";
  for (const { groups = {} } of text.replaceAll("\r\n", "\n").matchAll(TOKEN)) {
    if (groups.section) section = groups.section.toLowerCase();
    if (groups.subsection !== undefined) section += `.${groups.subsection.replace(/\\(.)/g, "$1")}`;
    if (!groups.key || !section) continue;
    const value = (groups.value ?? "true")
      .trim()
      .replace(/\\([\s\S])|"/g, (_, escaped?: string) => (escaped === undefined ? "" : (ESCAPES[escaped] ?? escaped)));
    settings.push([`${section}.${groups.key.toLowerCase()}`, value]);
  }
  return settings;
}

/** What `git config -z` prints. */
export const parseListing = (listed: string): Setting[] =>
  listed
    .split("\0")
    .map((entry) => entry.split(/\n(.*)/s))
    .map(([name = "", value = "true"]) => [name, value]);

const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;

export function formatConfig(settings: Setting[]): string {
  const sections = new Map<string, string>();
  for (const [name, value] of settings) {
    const [section, ...rest] = name.split(".");
    const key = rest.pop();
    const header = `[${section}${rest.length > 0 ? ` ${quoted(rest.join("."))}` : ""}]\n`;
    sections.set(header, `${sections.get(header) ?? header}\t${key} = ${quoted(value)}\n`);
  }
  return [...sections.values()].join("");
}

export const valueIn = (settings: Setting[], name: string): string | undefined =>
  settings.findLast(([other]) => other === name)?.[1];

export const isOn = (settings: Setting[], name: string): boolean =>
  /^(true|yes|on|1)$/i.test(valueIn(settings, name) ?? "");

export const isInclude = (name: string): boolean => /^include(if\..*)?\.path$/.test(name);

/** A setting that holds a path. */
export const resolveSetting = (base: string, value: string): string =>
  resolve(base, value.replace(/^~(?=\/)/, homedir));

export const userConfigFolder = (): string => join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "git");

/** Every file that git might read for a repository, whatever the condition of an include, with its settings. */
export function configFiles(commonDir: string, gitDir: string): Map<string, Setting[]> {
  const { GIT_CONFIG_SYSTEM = "/etc/gitconfig", GIT_CONFIG_GLOBAL } = process.env;
  const users = GIT_CONFIG_GLOBAL ?? [join(userConfigFolder(), "config"), join(homedir(), ".gitconfig")];
  const files = new Map<string, Setting[]>();
  function read(file: string, depth: number): void {
    if (files.has(file) || depth > MAX_INCLUDE_DEPTH) return;
    const settings = parseConfig(readSmall(file));
    files.set(file, settings);
    for (const [name, value] of settings) if (isInclude(name)) read(resolveSetting(dirname(file), value), depth + 1);
  }
  const roots = [GIT_CONFIG_SYSTEM, users, join(commonDir, "config"), join(gitDir, "config.worktree")];
  for (const file of roots.flat()) read(file, 0);
  return files;
}

export const allSettings = ({ commonDir, gitDir }: Record<"commonDir" | "gitDir", string>): Setting[] =>
  [...configFiles(commonDir, gitDir).values()].flat();
