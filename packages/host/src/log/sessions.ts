import { readdirSync, type Stats, statSync } from "node:fs";
import { resolve } from "node:path";
import { codeOf, PosternError, quote } from "@postern/protocol";
import { partsOf, sessionOf, TRANSCRIPT, transcriptFile } from "../journal/layout.ts";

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

/** Undefined when there is no file at this path. */
function fileStats(path: string): Stats | undefined {
  try {
    const stats = statSync(path);
    return stats.isFile() ? stats : undefined;
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return undefined;
    throw unreadable(path, error);
  }
}

/** Those of a transcript and its parts that exist. */
function statsOf(file: string): Stats[] {
  const paths = [...partsOf(file).map(({ path }) => path), file];
  return paths.flatMap((path) => fileStats(path) ?? []);
}

/** The one that was written to last comes last. */
export function sessionsIn(folder: string): Session[] {
  const names = namesIn(folder).flatMap((name) =>
    name.endsWith(TRANSCRIPT) ? name.slice(0, -TRANSCRIPT.length) : (sessionOf(name) ?? []),
  );
  const sessions = [...new Set(names)].flatMap((session) => {
    const file = transcriptFile(folder, session);
    const files = statsOf(file);
    const newest = files.at(-1);
    if (!newest) return [];
    return { session, file, bytes: files.reduce((sum, { size }) => sum + size, 0), modifiedMs: newest.mtimeMs };
  });
  return sessions.sort((one, other) => one.modifiedMs - other.modifiedMs || (one.session < other.session ? -1 : 1));
}

/** The file that the user means. */
export function findTranscript(folder: string, name = "last"): string {
  if (name.includes("/") || name.endsWith(TRANSCRIPT)) {
    if (fileStats(name)) return resolve(name);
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
