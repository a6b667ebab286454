import { readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { TRANSCRIPT } from "@postern/host/journal/layout";
import { codeOf, PosternError } from "@postern/protocol/errors";
import { quote } from "@postern/protocol/printable";

export interface Session {
  session: string;
  file: string;
  bytes: number;
  modifiedMs: number;
}

export const unreadable = (path: string, error: unknown): PosternError =>
  new PosternError("invalid_config", `${quote(path)} cannot be read (${codeOf(error)}): check its path and its owner`);

export const noSessions = (folder: string): string =>
  `there is no session in ${quote(folder)}: pass the watcher's --workspace or --state`;

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (codeOf(error) === "ENOENT") return [];
    throw unreadable(folder, error);
  }
}

/** The one that was written to last comes last. */
export function sessionsIn(folder: string): Session[] {
  const sessions = namesIn(folder).flatMap((name) => {
    const file = join(folder, name);
    const stats = name.endsWith(TRANSCRIPT) ? statSync(file, { throwIfNoEntry: false }) : undefined;
    if (!stats?.isFile()) return [];
    return { session: name.slice(0, -TRANSCRIPT.length), file, bytes: stats.size, modifiedMs: stats.mtimeMs };
  });
  return sessions.sort((one, other) => one.modifiedMs - other.modifiedMs || (one.session < other.session ? -1 : 1));
}

/** The file that the user means. */
export function findTranscript(folder: string, name = "last"): string {
  if (name.includes("/") || name.endsWith(TRANSCRIPT)) {
    if (statSync(name, { throwIfNoEntry: false })?.isFile()) return resolve(name);
    throw new PosternError("not_found", `${quote(name)} is no file: give a transcript's path, or a session's name`);
  }
  const sessions = sessionsIn(folder);
  if (sessions.length === 0) throw new PosternError("not_found", noSessions(folder));
  const exact = name === "last" ? sessions.at(-1) : sessions.find(({ session }) => session === name);
  const [found, ...others] = exact ? [exact] : sessions.filter(({ session }) => session.startsWith(name));
  if (found && others.length === 0) return found.file;
  const fault = found ? `${others.length + 1} sessions start with` : "no session starts with";
  throw new PosternError("not_found", `${fault} ${quote(name)}: \`postern log\` lists them`);
}
