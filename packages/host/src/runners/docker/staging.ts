import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { DEFAULT_PATH } from "@postern/protocol/names";
import { execa } from "execa";
import type { Engine } from "./engine.ts";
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

/** Lends a folder in which to put an image's files together. It goes even if the process leaves half way. */
export async function withStaging(work: (folder: string) => Promise<void>): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), "postern-image-"));
  const remove = () => removeStaging(folder);
  process.once("exit", remove);
  try {
    chmodSync(folder, 0o755);
    await work(folder);
  } finally {
    process.off("exit", remove);
    remove();
  }
}

async function send(folder: string, upload: (archive: Readable) => Promise<void>): Promise<void> {
  const tar = execa("tar", ["-c", "--owner=0", "--group=0", "--mode=go+rX", "-C", folder, "."], { buffer: false });
  await Promise.all([tar, upload(tar.stdout).finally(() => tar.stdout.resume())]);
}

/** Makes an image whose root filesystem is the folder. */
export function importFolder(engine: Engine, folder: string, name: string, notice: Notice): Promise<void> {
  const options = { repo: name, tag: "latest", changes: `ENV PATH=${DEFAULT_PATH}` };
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
  const options = { t: name, nocache: true, forcerm: true, buildargs: variables ?? {} };
  return send(folder, async (archive) =>
    followProgress(await engine.patient.buildImage(archive, options), notice),
  ).catch((error) => Promise.reject(engine.failure(`build ${name}`, error)));
}
