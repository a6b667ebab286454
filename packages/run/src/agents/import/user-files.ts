import { lstatSync, readdirSync, readFileSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { codeOf } from "@postern/protocol";
import { isLoginFile, isWithin, realPath } from "@postern/system";
import { type LeaveOut, MAY_HOLD_CREDENTIAL } from "./settings-file.ts";

const MOST_BYTES = 8 * 1024 * 1024;
const MOST_FILES = 5000;
const BULK = /^(\.git|node_modules|\.venv|__pycache__|\.system)$/;

/** The variables that move a folder out of its usual place in the home. */
const MOVED_BY: Record<string, string> = {
  ".claude": "CLAUDE_CONFIG_DIR",
  ".codex": "CODEX_HOME",
  ".config": "XDG_CONFIG_HOME",
};

export function sourceOf(path: string, env: NodeJS.ProcessEnv): string {
  if (path === ".claude.json") return join(env.CLAUDE_CONFIG_DIR || homedir(), path);
  const [top = "", ...rest] = path.split("/");
  return join(env[MOVED_BY[top] ?? ""] || join(homedir(), top), ...rest);
}

export interface UserFile {
  source: string;
  /** From the home. */
  path: string;
  content: Buffer;
  executable: boolean;
}

/** Whether the way to a path that exists goes through one of these folders, at any link. */
function passesThrough(path: string, folders: string[]): boolean {
  if (path === dirname(path)) return false;
  if (passesThrough(dirname(path), folders)) return true;
  const parent = realpathSync(dirname(path));
  if (folders.some((folder) => isWithin(folder, join(parent, basename(path))))) return true;
  return lstatSync(path).isSymbolicLink() && passesThrough(resolve(parent, readlinkSync(path)), folders);
}

/**
 * Reads files and folders of the user's. It follows links, which is how dotfiles are kept, but none that a sandbox could
 * have made in one of the `writable` folders. With `logins`, it also reads files whose names say that they hold one.
 */
export function fileReader(writable: string[], leaveOut: LeaveOut, { logins = false } = {}) {
  const hostile = writable.map(realPath);
  let count = 0;
  return function* read(source: string, path: string, above: string[] = []): Generator<UserFile> {
    try {
      if (!lstatSync(source, { throwIfNoEntry: false }) || BULK.test(basename(path))) return;
      const [real, stats] = [realpathSync(source), statSync(source)];
      if (above.includes(real)) return;
      if (passesThrough(source, hostile)) return leaveOut(path, "lies where a sandbox can write");
      if (stats.isDirectory()) {
        for (const name of readdirSync(real).sort()) yield* read(join(real, name), `${path}/${name}`, [...above, real]);
      } else if (!logins && [path, real].some((one) => isLoginFile(basename(one)))) leaveOut(path, MAY_HOLD_CREDENTIAL);
      else if (!stats.isFile() || stats.size > MOST_BYTES) leaveOut(path, "is not a file of up to 8 MiB");
      else if (++count > MOST_FILES) leaveOut(path, `comes after the first ${MOST_FILES} files`);
      else yield { source, path, content: readFileSync(real), executable: Boolean(stats.mode & 0o100) };
    } catch (error) {
      leaveOut(path, `cannot be read (${codeOf(error)})`);
    }
  };
}
