import { mkdirSync, readFileSync, renameSync } from "node:fs";
import { dirname } from "node:path";
import { clip, PosternError, printable, quote, tolerate } from "@postern/protocol";
import writeFileAtomic from "write-file-atomic";
import type { core } from "zod";

/** A zod schema, classic or mini. Only the type is imported, so this module costs no loading time. */
interface Schema<T> {
  safeParse(value: unknown): { success: true; data: T } | { success: false; error: core.$ZodError };
}

export interface StoredFormat<T> {
  /** For messages: "the run's record". */
  what: string;
  /** What is written. A stored value with no `version` is of version 1. */
  version: number;
  /** Of the current version. It is given `version` too, and need not name it. */
  schema: Schema<T>;
  /** For each earlier version, the step to the next. */
  migrations?: Record<number, (old: Record<string, unknown>) => object>;
}

/** Migrates and checks a file's text, or one line of it. Throws `damaged_file`, or `newer_format`. */
export function parseStored<T>(format: StoredFormat<T>, text: string, path: string): T {
  const { what, version, schema, migrations = {} } = format;
  const damaged = (reason: string) => {
    const fault = `${what} ${quote(path)} is damaged (${printable(clip(reason, 200))})`;
    return new PosternError("damaged_file", `${fault}: delete it, or move it away`);
  };
  let value: Record<string, unknown>;
  try {
    value = JSON.parse(text);
  } catch {
    throw damaged(text.trim() ? "it is not JSON" : "it is empty");
  }
  if (typeof value !== "object" || value === null || Array.isArray(value)) throw damaged("it is no JSON object");
  const found = value.version ?? 1;
  if (typeof found !== "number" || !Number.isInteger(found)) throw damaged("its version is no whole number");
  if (found > version) {
    const fault = `${what} ${quote(path)} has format version ${found}, and this Postern reads up to ${version}`;
    throw new PosternError("newer_format", `${fault}: upgrade Postern`);
  }
  for (let from = found; from < version; from++) {
    const migrate = migrations[from];
    if (!migrate) throw damaged(`there is no version ${from}`);
    try {
      value = { ...migrate(value) };
    } catch {
      throw damaged(`it is not of version ${from}`);
    }
  }
  const checked = schema.safeParse({ ...value, version });
  if (checked.success) return checked.data;
  const [issue] = checked.error.issues;
  throw damaged(`${issue?.path.join(".")}: ${issue?.message}`);
}

/** Undefined when there is no such file. Throws as `parseStored` does. Never for a folder that a sandbox can write. */
export function readStored<T>(format: StoredFormat<T>, path: string): T | undefined {
  try {
    return parseStored(format, readFileSync(path, "utf8"), path);
  } catch (error) {
    return tolerate("ENOENT", "ENOTDIR")(error);
  }
}

/** For a file whose reader can start afresh: a damaged one counts as missing. */
export function readStoredIfWhole<T>(format: StoredFormat<T>, path: string): T | undefined {
  try {
    return readStored(format, path);
  } catch (error) {
    return tolerate("damaged_file")(error);
  }
}

export interface WriteOptions {
  /** Default 0600. Missing folders are made, as closed as the file. */
  mode?: number;
  /** Whether it must outlast a power cut. Default true. */
  fsync?: boolean;
}

/** Replaces a file whole or not at all. It follows links, so never in a folder that a sandbox can write. */
export function writeWhole(path: string, content: string | Buffer, options: WriteOptions = {}): void {
  const { mode = 0o600, fsync = true } = options;
  mkdirSync(dirname(path), { recursive: true, mode: mode & 0o044 ? 0o777 : 0o700 });
  writeFileAtomic.sync(path, content, { mode, fsync });
}

/** Writes a value with the format's version. */
export function writeStored<T>(format: StoredFormat<T>, path: string, value: NoInfer<T>, options: WriteOptions = {}) {
  const stored = Object.assign({ version: format.version }, value, { version: format.version });
  writeWhole(path, `${JSON.stringify(stored)}\n`, options);
}

/** Moves a damaged file out of the way, and returns where it is now. */
export function setAside(path: string): string {
  const kept = `${path}.damaged-${Date.now()}`;
  renameSync(path, kept);
  return kept;
}
