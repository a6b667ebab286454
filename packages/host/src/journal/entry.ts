import { debugFailure, PosternError, type Result, roleOf } from "@postern/protocol";
import { mask } from "@postern/system";
import { type Summary, secretsOf } from "./summary.ts";

const JOURNAL_VERSION = 1;

/** What is known of a request at its start. A transcript from elsewhere has only the fields that are not optional. */
export interface EntryStart extends Pick<Summary, "image" | "home" | "profile" | "branch" | "sandbox" | "terminal"> {
  version?: number;
  n?: number;
  time: string;
  /** The request's `op`, or `invalid` when it could not be read. A run, if absent. */
  op?: string;
  whoami: string;
  dir: string;
  envs: Record<string, string>;
  exec: string[];
}

export interface EntryEnd {
  exit: number;
  error: string | null;
  message?: string | undefined;
  durationMs?: number;
  inBytes?: number | undefined;
  outBytes?: number;
  errBytes?: number;
}

/** One line of a journal. */
export interface Entry extends EntryStart, EntryEnd {
  output: string;
  omittedBytes?: number;
  recorded?: true | undefined;
  recovered?: true | undefined;
}

export function startOfEntry(summary: Summary): EntryStart {
  const { n, time, op = "invalid", whoami = "", cwd = "", env = {}, argv } = summary;
  const { image, home, profile, branch, sandbox, terminal } = summary;
  const where = { image, home, profile, branch, sandbox, terminal };
  // JournalFile finds a request's entry by these first two fields.
  return { version: JOURNAL_VERSION, n, time, op, whoami, dir: cwd, envs: env, exec: argv, ...where };
}

export function endOfEntry(
  summary: Summary,
  { exit, error, message, durationMs, outBytes, errBytes }: Result,
): EntryEnd {
  const masked = message && mask(message, secretsOf(summary));
  return { exit, error: error ?? null, message: masked, durationMs, outBytes, errBytes };
}

export const isRun = ({ op = "run" }: Pick<EntryStart, "op">): boolean => roleOf({ op }) === "command";
export const hasFailed = ({ exit, error }: EntryEnd): boolean => exit !== 0 || error !== null;

export function parseJson(line: Buffer): unknown {
  try {
    return JSON.parse(line.toString());
  } catch (error) {
    return debugFailure("parsing a line of the journal")(error);
  }
}

const text = (value: unknown): string => (typeof value === "string" ? value : "");
const KINDS = {
  n: "number",
  durationMs: "number",
  inBytes: "number",
  outBytes: "number",
  op: "string",
  message: "string",
};
const OPTIONAL = Object.entries(KINDS);

/** Undefined for a line that is no entry. Only `exec` and `exit` must be there, and unknown fields are kept. */
export function parseEntry(line: Buffer): Entry | undefined {
  const entry = Object(parseJson(line));
  if (typeof entry.version === "number" && entry.version > JOURNAL_VERSION) {
    throw new PosternError("unsupported", `this journal has version ${entry.version}: use a newer Postern`);
  }
  if (!Array.isArray(entry.exec) || typeof entry.exit !== "number") return undefined;
  for (const name of ["time", "whoami", "dir", "output"]) entry[name] = text(entry[name]);
  for (const [name, kind] of OPTIONAL) if (name in entry && typeof entry[name] !== kind) delete entry[name];
  entry.exec = entry.exec.map((word: unknown) => (typeof word === "string" ? word : JSON.stringify(word)));
  entry.envs ??= {};
  entry.error = text(entry.error) || null;
  return entry;
}
