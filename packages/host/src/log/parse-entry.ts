import { debugFailure, PosternError } from "@postern/protocol";
import { type Entry, JOURNAL_VERSION } from "../journal/entry.ts";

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
