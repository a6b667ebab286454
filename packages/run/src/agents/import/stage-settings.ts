import { chmodSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { decodeText, printable, shellLine } from "@postern/protocol";
import { holdsCredential } from "@postern/system";
import type { Preset } from "../presets.ts";
import { userRegistries } from "./registries.ts";
import { cleanSettings, isSettingsFile, type LeaveOut, MAY_HOLD_CREDENTIAL } from "./settings-file.ts";
import { fileReader, type UserFile } from "./user-files.ts";

const MOST_NAMED = 12;
/** The variables that move a folder out of its usual place in the home. */
const MOVED_BY: Record<string, string> = {
  ".claude": "CLAUDE_CONFIG_DIR",
  ".codex": "CODEX_HOME",
  ".config": "XDG_CONFIG_HOME",
};

function sourceOf(path: string, env: NodeJS.ProcessEnv): string {
  const [top = "", ...rest] = path.split("/");
  return join(env[MOVED_BY[top] ?? ""] || join(homedir(), top), ...rest);
}

function listed(names: Iterable<string>): string {
  const all = [...new Set(names)];
  const more = all.length > MOST_NAMED ? ` and ${all.length - MOST_NAMED} more` : "";
  return printable(all.slice(0, MOST_NAMED).join(", ")) + more;
}

/** The modes are set outright, since the sandbox's user may be another than this one, whatever the umask. */
function stage(folder: string, path: string, content: Buffer | string, executable = false): void {
  mkdirSync(join(folder, dirname(path)), { recursive: true });
  for (let parent = dirname(path); parent !== "."; parent = dirname(parent)) chmodSync(join(folder, parent), 0o755);
  writeFileSync(join(folder, path), content);
  chmodSync(join(folder, path), executable ? 0o755 : 0o644);
}

/** Puts the user's files for an agent in a new folder, laid out as in a home. Gives the lines that say what it did. */
export function stageSettings(preset: Preset, folder: string, writable: string[], env: NodeJS.ProcessEnv): string[] {
  const leftOut = new Map<string, string[]>();
  const leaveOut: LeaveOut = (what, why) => void leftOut.set(why, [...(leftOut.get(why) ?? []), what]);
  const isUnsafe = (text: string) => holdsCredential(text, env);

  function fitted({ path, content }: UserFile): Buffer | string | undefined {
    const own = preset.files[path];
    try {
      if (preset.import.includes(path) && isSettingsFile(path)) {
        const file = { path, text: decodeText(content), preset: own };
        return cleanSettings(file, isUnsafe, (key, why) => leaveOut(`${key} in ${path}`, why));
      }
      if (isUnsafe(content.toString("latin1").replaceAll("\0", ""))) return void leaveOut(path, MAY_HOLD_CREDENTIAL);
      // Instructions add up. In any other file, the preset's text is what makes the agent work.
      if (own !== undefined && !path.endsWith(".md")) return void leaveOut(path, "is the preset's to set");
      return own === undefined ? content : `${decodeText(content).trimEnd()}\n\n${own}`;
    } catch {
      // A parser's message may quote the file.
      return void leaveOut(path, "has a fault in its syntax or encoding");
    }
  }

  mkdirSync(folder);
  chmodSync(folder, 0o755);
  const read = fileReader(writable, leaveOut);
  const taken = new Set<string>();
  for (const entry of preset.import) {
    for (const file of read(sourceOf(entry, env), entry)) {
      const content = fitted(file);
      if (content === undefined) continue;
      stage(folder, file.path, content, file.executable);
      taken.add(entry);
    }
  }
  const { files, hosts, stripped } = userRegistries(env, isUnsafe);
  for (const [path, text] of Object.entries(files)) stage(folder, path, text);
  const logins = preset.logins?.filter((path) => existsSync(sourceOf(path, env))) ?? [];
  for (const what of [...logins, ...stripped]) leaveOut(what, MAY_HOLD_CREDENTIAL);

  const all = [...taken, ...Object.keys(files)];
  const allow = shellLine([...new Set(hosts)].flatMap((host) => ["--allow", host]));
  return [
    all.length > 0 ? `imported ${listed(all)}` : `found nothing to import in ${listed([...preset.import, ".npmrc"])}`,
    ...[...leftOut].map(([why, names]) => `left out what ${why}: ${listed(names)}`),
    ...(hosts.length > 0 ? [`the sandbox reaches those registries with ${allow}`] : []),
  ];
}
