import { chmodSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { REGISTRIES, UserSettings } from "@postern/egress";
import { decodeText, firstFew, messageOf, printable, shellLine } from "@postern/protocol";
import { holdsCredential } from "@postern/system";
import type { RunContext, RunPart } from "../../runs/run-part.ts";
import { IMPORT_DIR, type Preset, presetOf } from "../presets.ts";
import { importsIn, type Placed } from "./instructions.ts";
import { type ImportPlan, type McpServers, userMcpServers, writableIn } from "./mcp-servers.ts";
import {
  cleanSettings,
  formatOf,
  isSettingsFile,
  type LeaveOut,
  MAY_HOLD_CREDENTIAL,
  type Table,
} from "./settings-file.ts";
import { fileReader, sourceOf, type UserFile } from "./user-files.ts";

const MOST_NAMED = 12;

const listed = (names: string[]): string => printable(firstFew([...new Set(names)], MOST_NAMED));

/** The modes are set outright, since the sandbox's user may be another than this one, whatever the umask. */
function stage(folder: string, path: string, content: Buffer | string, executable = false): void {
  mkdirSync(join(folder, dirname(path)), { recursive: true });
  for (let parent = dirname(path); parent !== "."; parent = dirname(parent)) chmodSync(join(folder, parent), 0o755);
  writeFileSync(join(folder, path), content);
  chmodSync(join(folder, path), executable ? 0o755 : 0o644);
}

/** Where the user's package managers fetch from, with no login and no other setting of theirs. */
async function registryFiles(env: NodeJS.ProcessEnv, leaveOut: LeaveOut) {
  const user = new UserSettings(env);
  const files: Record<string, string> = {};
  const sets: string[] = [];
  for (const [name, read] of REGISTRIES) {
    const found = await read(user).catch((error) => leaveOut(messageOf(error), `@${name} cannot read`));
    if (Object.keys(found?.files ?? {}).length > 0) sets.push(`@${name}`);
    Object.assign(files, found?.files);
  }
  for (const setting of user.unusable) leaveOut(setting, MAY_HOLD_CREDENTIAL);
  return { files, sets };
}

/** The preset's own files, with these servers where the agent looks for them. */
function withServers({ files, mcp }: Preset, servers: Table): Record<string, string> {
  if (!mcp || Object.keys(servers).length === 0) return files;
  const [format, own] = [formatOf(mcp.into), files[mcp.into]];
  return {
    ...files,
    [mcp.into]: format.stringify({ ...(own ? (format.parse(own) as Table) : {}), [mcp.key]: servers }),
  };
}

/** Puts the user's files for an agent in a new folder, laid out as in a home. Gives the lines that say what it did. */
export async function stageSettings(
  preset: Preset,
  mcp: McpServers,
  folder: string,
  plan: ImportPlan,
  env = process.env,
) {
  const leftOut = new Map<string, string[]>();
  const leaveOut: LeaveOut = (what, why) => void leftOut.set(why, [...(leftOut.get(why) ?? []), what]);
  const isUnsafe = (text: string) => holdsCredential(text, env);
  const ownFiles = withServers(preset, mcp.servers);
  const read = fileReader(writableIn(plan), leaveOut);
  const seen = new Set<string>();
  const wanted: Placed[] = preset.import.map((path) => ({ source: sourceOf(path, env), path }));

  function withImports(file: UserFile): string {
    const { text, imports } = importsIn(decodeText(file.content), file, dirname(preset.import[0] ?? ""));
    wanted.push(...imports);
    return text;
  }

  function fitted(file: UserFile, isInstructions: boolean): Buffer | string | undefined {
    const { path, content } = file;
    const own = ownFiles[path];
    try {
      if (preset.import.includes(path) && isSettingsFile(path)) {
        const settings = { path, text: decodeText(content), preset: own };
        return cleanSettings(settings, isUnsafe, (key, why) => leaveOut(`${key} in ${path}`, why));
      }
      if (isUnsafe(content.toString("latin1").replaceAll("\0", ""))) return void leaveOut(path, MAY_HOLD_CREDENTIAL);
      // Instructions add up. In any other file, the preset's text is what makes the agent work.
      if (own !== undefined && !path.endsWith(".md")) return void leaveOut(path, "is the preset's to set");
      if (own === undefined) return isInstructions ? withImports(file) : content;
      return `${withImports(file).trimEnd()}\n\n${own}`;
    } catch {
      // A parser's message may quote the file.
      return void leaveOut(path, "has a fault in its syntax or encoding");
    }
  }

  mkdirSync(folder);
  chmodSync(folder, 0o755);
  const into = preset.mcp?.into ?? "";
  if (ownFiles !== preset.files) stage(folder, into, ownFiles[into] ?? "");
  const taken = new Set<string>();
  // The loop also takes the imports that are added during it.
  for (const entry of wanted) {
    for (const file of read(entry.source, entry.path)) {
      if (seen.has(file.path)) continue;
      seen.add(file.path);
      const isInstructions = file.path.endsWith(".md") && (file.path === entry.path || entry.path.endsWith("/rules"));
      const content = fitted(file, isInstructions);
      if (content === undefined) continue;
      stage(folder, file.path, content, file.executable);
      taken.add(entry.path);
    }
  }
  const { files, sets } = await registryFiles(env, leaveOut);
  for (const [path, text] of Object.entries(files)) stage(folder, path, text);
  for (const path of preset.logins ?? []) if (existsSync(sourceOf(path, env))) leaveOut(path, MAY_HOLD_CREDENTIAL);

  const all = [...taken, ...Object.keys(files)];
  const allow = shellLine(sets.flatMap((set) => (plan.allow.includes(set) ? [] : ["--allow", set])));
  return [
    all.length > 0 ? `imported ${listed(all)}` : `found nothing to import in ${listed([...preset.import, ".npmrc"])}`,
    ...mcp.lines,
    ...[...leftOut].map(([why, names]) => `left out what ${why}: ${listed(names)}`),
    ...(allow ? [`the sandbox reads from those registries, with your logins kept outside, with ${allow}`] : []),
  ];
}

/** `--import-settings`. The MCP servers are read once, so that the agent gets the very ones that the proxy serves. */
export function importPart(agent: string, { plan, notice }: RunContext): RunPart & { mcp: McpServers } {
  const preset = presetOf(agent, plan.agents);
  const mcp = userMcpServers(preset, plan, process.env);
  return {
    mcp,
    async prepare({ path }) {
      const source = join(path, "import");
      for (const line of await stageSettings(preset, mcp, source, plan)) notice(line);
      return { mounts: [...plan.mounts, { source, target: IMPORT_DIR, readOnly: true }] };
    },
  };
}
