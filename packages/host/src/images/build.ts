import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { clip, DEFAULT_PATH, debugFailure, printable } from "@postern/protocol";
import { packFolder } from "@postern/system";
import type { ImageBuildOptions } from "dockerode";
import type { Engine } from "../engine/engine.ts";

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

type Upload = (archive: Readable) => Promise<NodeJS.ReadableStream>;

async function send(folder: string, upload: Upload, tell: (line: string) => void): Promise<void> {
  const archive = Readable.from(packFolder(folder, openToAll), { objectMode: false });
  try {
    const followed = upload(archive).then((stream) => followProgress(stream, tell));
    await Promise.race([followed, new Promise((_, reject) => archive.on("error", reject))]);
  } finally {
    archive.destroy();
  }
}

/** Makes an image whose root filesystem is the folder. */
export function importFolder(engine: Engine, folder: string, repo: string, message: string): Promise<void> {
  const options = { repo, tag: "latest", message, changes: `ENV PATH=${DEFAULT_PATH}`, abortSignal: engine.signal };
  const upload: Upload = (archive) => engine.patient.importImage(archive, options);
  return send(folder, upload, engine.notice).catch(engine.failed(`import ${repo}`));
}

/** Builds the image `options.t` with the folder as its context. */
export function buildFolder(engine: Engine, folder: string, options: ImageBuildOptions, tell: (line: string) => void) {
  const upload: Upload = (archive) =>
    engine.patient.buildImage(archive, { ...options, forcerm: true, abortSignal: engine.signal });
  return send(folder, upload, tell).catch(engine.failed(`build ${options.t}`));
}

/** The builder's own lines about layers and temporary containers. */
const BUILDER_CHATTER = /^(-{2,3}>|Removing intermediate|Successfully |[0-9a-f]{64}$)/;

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

/** Builds a Dockerfile of these lines, with the user's proxy, and tells what its steps print. `fill` adds its files. */
export function buildLayers(engine: Engine, name: string, lines: string[], fill?: (folder: string) => Promise<void>) {
  function tell(line: string): void {
    const text = line.replace(/\\x1b\[\d*m/g, "").trim();
    if (text && !BUILDER_CHATTER.test(text) && !text.includes("were not consumed")) engine.notice(clip(text, 110));
  }
  return withStaging(async (folder) => {
    await fill?.(folder);
    writeFileSync(join(folder, "Dockerfile"), `${lines.join("\n")}\n`);
    await buildFolder(engine, folder, { t: name, nocache: true, buildargs: networkVariables(process.env) }, tell);
  });
}

/** Whether a shell's script ends well in the image. An image with no shell gives false. */
export async function succeedsIn(engine: Engine, image: string, script: string): Promise<boolean> {
  const confined = { NetworkMode: "none", CapDrop: ["ALL"], ReadonlyRootfs: true };
  const container = await engine.docker
    .createContainer({ Image: image, Entrypoint: ["/bin/sh", "-c"], Cmd: [script], User: "0", HostConfig: confined })
    .catch(engine.failed("look into the image"));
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
