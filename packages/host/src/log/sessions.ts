import { readdirSync, type Stats, statSync } from "node:fs";
import { basename, resolve } from "node:path";
import { codeOf, PosternError, quote } from "@postern/protocol";
import { partsOf, sessionOf, TRANSCRIPT, transcriptFile } from "../journal/layout.ts";
import { unreadable } from "../journal/readers.ts";

export interface Session {
  session: string;
  file: string;
  bytes: number;
  modifiedMs: number;
}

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

/** A transcript with its parts. Undefined when none of them exists. */
function sessionAt(file: string): Session | undefined {
  const files = [...partsOf(file).map(({ path }) => path), file].flatMap((path) => fileStats(path) ?? []);
  const [newest, bytes] = [files.at(-1), files.reduce((sum, { size }) => sum + size, 0)];
  return newest && { session: basename(file, TRANSCRIPT), file, bytes, modifiedMs: newest.mtimeMs };
}

/** The one that was written to last comes last. */
export function sessionsIn(folder: string): Session[] {
  const names = namesIn(folder).flatMap((name) =>
    name.endsWith(TRANSCRIPT) ? name.slice(0, -TRANSCRIPT.length) : (sessionOf(name) ?? []),
  );
  const sessions = [...new Set(names)].flatMap((session) => sessionAt(transcriptFile(folder, session)) ?? []);
  return sessions.sort((one, other) => one.modifiedMs - other.modifiedMs || (one.session < other.session ? -1 : 1));
}

/** The one that the user means. */
export function findSession(folder: string, name = "last"): Session {
  if (name.includes("/") || name.endsWith(TRANSCRIPT)) {
    const given = fileStats(name) && sessionAt(resolve(name));
    if (given) return given;
    throw new PosternError("not_found", `${quote(name)} is no file: give a transcript's path, or a session's name`);
  }
  const sessions = sessionsIn(folder);
  if (sessions.length === 0) throw new PosternError("not_found", noSessions(folder));
  const exact = name === "last" ? sessions.at(-1) : sessions.find(({ session }) => session === name);
  const [found, ...others] = exact ? [exact] : sessions.filter(({ session }) => session.startsWith(name));
  if (found && others.length === 0) return found;
  const fault = found ? `${others.length + 1} sessions start with` : "no session starts with";
  throw new PosternError("not_found", `${fault} ${quote(name)}: \`postern log\` lists them`);
}
