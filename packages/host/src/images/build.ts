import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { clip, DEFAULT_PATH, debugFailure, printable } from "@postern/protocol";
import { packFolder } from "@postern/system";
import type { Engine } from "../engine/engine.ts";
import type { Notice } from "./find-image.ts";

const EVERY_MS = 2000;

interface Step {
  id?: string;
  status?: string;
  stream?: string;
  /** Engines with API 1.48 or later may send only `errorDetail`. */
  error?: string;
  errorDetail?: { message?: string; code?: number };
  progressDetail?: { current?: number; total?: number };
}

const megabytes = (sizes: number[]): string => (sizes.reduce((sum, size) => sum + size, 0) / 1e6).toFixed(0);

/** Reads a pull, import or build to its end, tells how it goes, and throws the error that it may report. */
export async function followProgress(stream: NodeJS.ReadableStream, notice: (line: string) => void): Promise<void> {
  const layers = new Map<string, { current: number; total: number }>();
  let toldAt = Number.NEGATIVE_INFINITY;
  for await (const line of createInterface({ input: stream })) {
    if (!line.trim()) continue;
    const step: Step = JSON.parse(line);
    if (step.error || step.errorDetail) {
      const message = step.errorDetail?.message || step.error || `it failed with ${JSON.stringify(step.errorDetail)}`;
      throw Object.assign(new Error(message), { statusCode: 500 });
    }
    for (const text of step.stream?.split("\n") ?? []) if (text.trim()) notice(printable(text.trim()));
    const { current = 0, total = 0 } = step.progressDetail ?? {};
    if (step.status !== "Downloading" || !step.id || total <= 0) continue;
    layers.set(step.id, { current, total });
    if (performance.now() - toldAt < EVERY_MS) continue;
    toldAt = performance.now();
    const all = [...layers.values()];
    notice(`downloaded ${megabytes(all.map((l) => l.current))} of ${megabytes(all.map((l) => l.total))} MB`);
  }
}

/** A writer that was killed a moment ago may still add a file, and `maxRetries` does not list a folder again. */
function removeStaging(folder: string, tries = 3): void {
  try {
    rmSync(folder, { recursive: true, force: true });
  } catch (error) {
    debugFailure("removing an image's staging folder")(error);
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

/** The builder's own lines about layers and temporary containers. */
const BUILDER_CHATTER = /^(-{2,3}>|Removing intermediate|Successfully |[0-9a-f]{64}$)/;

export interface Target {
  engine: Engine;
  /** What the image is to be called. */
  name: string;
  notice(message: string): void;
}

/** An engine keeps the proxy variables out of an image's history, but not the registry, so that must hold no password. */
function networkVariables(env: NodeJS.ProcessEnv): Record<string, string> {
  const proxies = Object.entries(env).filter(([name, value]) => value && /^(https?|no)_proxy$/i.test(name));
  // In an npm script, the first comes from the project's .npmrc, which a sandbox may have written.
  const registry = (!env.npm_execpath && env.npm_config_registry) || env.NPM_CONFIG_REGISTRY;
  return {
    ...Object.fromEntries(proxies),
    ...(registry && !registry.includes("@") && { npm_config_registry: registry }),
  };
}

/** Builds a Dockerfile of these lines in the folder, with the user's proxy, and tells what its steps print. */
export function buildLayers({ engine, name, notice }: Target, folder: string, lines: string[]): Promise<void> {
  writeFileSync(join(folder, "Dockerfile"), `${lines.join("\n")}\n`);
  const buildargs = networkVariables(process.env);
  const options = { t: name, nocache: true, forcerm: true, buildargs, abortSignal: engine.signal };
  function tell(line: string): void {
    const text = line.replace(/\\x1b\[\d*m/g, "").trim();
    if (text && !BUILDER_CHATTER.test(text) && !text.includes("were not consumed")) notice(clip(text, 110));
  }
  return send(folder, async (archive) => followProgress(await engine.patient.buildImage(archive, options), tell)).catch(
    (error) => Promise.reject(engine.failure(`build ${name}`, error)),
  );
}

/** Whether a shell's script ends well in the image. An image with no shell gives false. */
export async function succeedsIn(engine: Engine, image: string, script: string): Promise<boolean> {
  const confined = { NetworkMode: "none", CapDrop: ["ALL"], ReadonlyRootfs: true };
  const container = await engine.docker
    .createContainer({ Image: image, Entrypoint: ["/bin/sh", "-c"], Cmd: [script], User: "0", HostConfig: confined })
    .catch((error) => Promise.reject(engine.failure("look into the image", error)));
  try {
    await container.start();
    return (await container.wait()).StatusCode === 0;
  } catch (error) {
    debugFailure("running a shell in an image")(error);
    return false;
  } finally {
    await engine.remove(container.id);
  }
}

export const usesMusl = (engine: Engine, image: string): Promise<boolean> =>
  succeedsIn(engine, image, "test -e /etc/alpine-release");
