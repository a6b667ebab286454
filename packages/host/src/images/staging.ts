import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { DEFAULT_PATH } from "@postern/protocol";
import { packFolder } from "@postern/system";
import type { Engine } from "../engine/engine.ts";
import { followProgress } from "./progress.ts";

type Notice = (message: string) => void;

/** A writer that was killed a moment ago may still add a file, and `maxRetries` does not list a folder again. */
function removeStaging(folder: string, tries = 3): void {
  try {
    rmSync(folder, { recursive: true, force: true });
  } catch {
    if (tries > 1) removeStaging(folder, tries - 1);
  }
}

/** Lends a folder in which to put an image's files together. */
export async function withStaging(work: (folder: string) => Promise<void>): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), "postern-image-"));
  try {
    chmodSync(folder, 0o755);
    await work(folder);
  } finally {
    removeStaging(folder);
  }
}

/** Everyone may read what its owner can, and enter or run it likewise, whatever the user's umask. */
const openToAll = (mode: number): number => mode | 0o044 | (mode & 0o100 ? 0o011 : 0);

async function send(folder: string, upload: (archive: Readable) => Promise<void>): Promise<void> {
  const archive = Readable.from(packFolder(folder, openToAll), { objectMode: false });
  try {
    await Promise.race([upload(archive), new Promise((_, reject) => archive.on("error", reject))]);
  } finally {
    archive.destroy();
  }
}

/** Makes an image whose root filesystem is the folder. */
export function importFolder(
  engine: Engine,
  folder: string,
  name: string,
  notice: Notice,
  message = "",
): Promise<void> {
  const options = {
    repo: name,
    tag: "latest",
    message,
    changes: `ENV PATH=${DEFAULT_PATH}`,
    abortSignal: engine.signal,
  };
  return send(folder, async (archive) =>
    followProgress(await engine.patient.importImage(archive, options), notice),
  ).catch((error) => Promise.reject(engine.failure(`import ${name}`, error)));
}

export interface Build {
  name: string;
  /** Build arguments. */
  variables?: Record<string, string>;
}

/** Builds the Dockerfile in the folder, with no cache. */
export function buildFolder(engine: Engine, folder: string, { name, variables }: Build, notice: Notice): Promise<void> {
  const options = { t: name, nocache: true, forcerm: true, buildargs: variables ?? {}, abortSignal: engine.signal };
  return send(folder, async (archive) =>
    followProgress(await engine.patient.buildImage(archive, options), notice),
  ).catch((error) => Promise.reject(engine.failure(`build ${name}`, error)));
}
