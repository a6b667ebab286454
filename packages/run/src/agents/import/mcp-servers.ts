import { decodeText, printable } from "@postern/protocol";
import { realPath } from "@postern/system";
import type { RunContext } from "../../runs/run-part.ts";
import type { RunSettings } from "../../runs/run-plan.ts";
import type { Preset } from "../presets.ts";
import { fitServer } from "./mcp-server.ts";
import { formatOf, isTable, type Table } from "./settings-file.ts";
import { fileReader, sourceOf } from "./user-files.ts";

export type ImportPlan = Pick<RunSettings, "workspace" | "mounts" | "allow" | "secret">;

export interface McpServers extends NonNullable<RunContext["mcp"]> {
  /** By name, with placeholders for their secrets. */
  servers: Table;
  /** For the user. */
  lines: string[];
}

export const writableIn = ({ workspace, mounts }: ImportPlan): string[] => [
  workspace,
  ...mounts.filter(({ readOnly }) => !readOnly).map(({ source }) => source),
];

function writtenServers({ mcp }: Preset, plan: ImportPlan, env: NodeJS.ProcessEnv, lines: string[]): Table {
  const leaveOut = (what: string, why: string) => void lines.push(`took no MCP servers from ${what}, which ${why}`);
  const read = fileReader(writableIn(plan), leaveOut, { logins: true });
  const found: Table = {};
  for (const { path, content } of mcp?.from.flatMap((one) => [...read(sourceOf(one, env), one)]) ?? []) {
    try {
      const settings = formatOf(path).parse(decodeText(content).trim() || (path.endsWith(".toml") ? "" : "{}"));
      // Claude Code keeps a project's own servers in the user's file, under the project's path.
      const ofProject = isTable(settings) && isTable(settings.projects) && settings.projects[realPath(plan.workspace)];
      const tables = [settings, ofProject].filter(isTable).map((holder) => holder[mcp?.key ?? ""]);
      Object.assign(found, ...tables.filter(isTable));
    } catch {
      // A parser's message may quote the file.
      leaveOut(path, "has a fault in its syntax or encoding");
    }
  }
  return found;
}

/** The MCP servers in the user's own settings for an agent. */
export function userMcpServers(preset: Preset, plan: ImportPlan, env: NodeJS.ProcessEnv): McpServers {
  const found: McpServers = { servers: {}, allow: [], secret: [], values: {}, lines: [] };
  const granted = [...plan.allow, ...plan.secret.map((binding) => binding.replace(/@.*/s, ""))];
  for (const [at, [name, server]] of Object.entries(writtenServers(preset, plan, env, found.lines)).entries()) {
    const { settings, remark, host, secrets = {} } = fitServer(`MCP${at + 1}_${name}`, server, env, granted);
    const names = Object.keys(secrets);
    if (settings) found.servers[name] = settings;
    if (host && names.length === 0) found.allow.push(host);
    if (host) found.secret.push(...names.map((secret) => `${secret}@${host}`));
    for (const [secret, value] of Object.entries(secrets)) {
      if (host || granted.includes(secret)) found.values[secret] = value;
    }
    const reach = `may reach ${host}${names.length > 0 ? ", and the proxy adds its secret" : ", with no login of yours"}`;
    const told = remark ?? (host && reach);
    const subject = `${settings ? "imported" : "left out"} the MCP server ${name}`;
    found.lines.push(printable(told ? `${subject}, which ${told}` : subject));
  }
  return found;
}
