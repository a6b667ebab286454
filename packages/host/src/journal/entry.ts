import { type Result, roleOf, type TerminalSize } from "@postern/protocol";
import { mask } from "@postern/system";
import { type Summary, secretsOf } from "./summary.ts";

export const JOURNAL_VERSION = 1;

/** What is known of a request at its start. A transcript from elsewhere has only the fields that are not optional. */
export interface EntryStart {
  version?: number;
  n?: number;
  time: string;
  /** The request's `op`, or `invalid` when it could not be read. A run, if absent. */
  op?: string;
  whoami: string;
  dir: string;
  envs: Record<string, string>;
  exec: string[];
  image?: string | undefined;
  home?: string | undefined;
  profile?: string | undefined;
  branch?: string | undefined;
  sandbox?: number | undefined;
  terminal?: TerminalSize | undefined;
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

// What JSON leaves as it is, although a terminal would act on it.
const UNSAFE = /[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** A line of JSON that is safe to print. */
export const jsonLine = (value: unknown): string => `${JSON.stringify(value).replace(UNSAFE, escaped)}\n`;
