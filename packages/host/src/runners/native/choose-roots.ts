import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { codeOf, debugFailure, HOME_DIR, PosternError, quote, tolerate, WORK_DIR } from "@postern/protocol";
import type { Mount, Profile } from "@postern/settings";
import { isWithin, userFolder } from "@postern/system";
import { findEndpoint } from "../../engine/endpoint.ts";
import { askEngine } from "../../engine/http-agents.ts";
import { HOST_IMAGE, hostRoot } from "../../images/host-root.ts";
import { cachedRoot, type Root, type TypedMount } from "../../images/roots.ts";
import { type SandboxSpec, sourceOf } from "../../policy/specification.ts";
import { provideMountPoints } from "../../work-tree/mount-points.ts";
import type { RunnerContext } from "../runner.ts";

/** How long the engine's answer about an image is gone by. */
const CURRENT_MS = 1000;
/** An engine that gives no answer holds up one start in this time. */
const SILENT_MS = 30_000;

/** This runner needs no engine, so a faulty address of one is no reason to stop. */
export function engineOptions() {
  try {
    return findEndpoint(process.env).options;
  } catch (error) {
    return tolerate("invalid_config")(error);
  }
}

function ownRoot({ settings, places, profiles }: RunnerContext): Root {
  return hostRoot(process.env, homedir(), [
    ...Object.values(places),
    ...profiles.flatMap(({ workspace }) => workspace ?? []),
    ...(["CONFIG", "STATE", "CACHE"] as const).map((kind) => userFolder(kind)),
    ...(settings.configFile ? [settings.configFile] : []),
  ]);
}

/** Gives the root that each image name stands for. The cache serves unless the engine has another image by that name. */
export class Roots {
  readonly #context: RunnerContext;
  readonly #known = new Map<string, { root: Promise<Root | undefined>; until: number }>();
  #isSilent = false;

  constructor(context: RunnerContext) {
    this.#context = context;
  }

  async provide(image: string): Promise<Root> {
    const root = await this.#find(image);
    if (root) return root;
    const fault = `image ${quote(image)} has to be unpacked once through an engine, and none answers`;
    throw new PosternError("engine_unavailable", `${fault}: start Docker or Podman, or use --image host`);
  }

  /** Provides each profile's. Gives those that get this machine's programs for want of the usual image. */
  async prepare(): Promise<Map<Profile, string>> {
    const { settings, profiles, notice } = this.#context;
    const images = new Map<Profile, string>();
    for (const profile of profiles) {
      if (settings.profiles[profile.name]?.image ?? settings.image) await this.provide(profile.image);
      else if (!(await this.#find(profile.image))) images.set(profile, HOST_IMAGE);
    }
    if (images.size > 0) notice("no engine answers, so sandboxes get this machine's programs (--image host)");
    return images;
  }

  #find(image: string): Promise<Root | undefined> {
    const known = this.#known.get(image);
    if (known && performance.now() < known.until) return known.root;
    const root = image === HOST_IMAGE ? Promise.resolve(ownRoot(this.#context)) : this.#lookUp(image);
    const entry = { root, until: Number.POSITIVE_INFINITY };
    this.#known.set(image, entry);
    const expire = () => {
      entry.until = performance.now() + (this.#isSilent ? SILENT_MS : CURRENT_MS);
    };
    if (image !== HOST_IMAGE) root.then(expire, () => this.#known.delete(image));
    return root;
  }

  async #lookUp(image: string): Promise<Root | undefined> {
    const { notice, closing } = this.#context;
    const cached = cachedRoot(image);
    const options = engineOptions();
    if (options?.socketPath && !existsSync(options.socketPath)) return cached;
    if (cached && !options) return cached;
    if (cached && options) {
      try {
        this.#isSilent = false;
        const { Id = cached.id } = JSON.parse(await askEngine(options, `/images/${encodeURIComponent(image)}/json`));
        if (Id === cached.id) return cached;
      } catch (error) {
        this.#isSilent = codeOf(error) === "timeout";
        if (this.#isSilent) notice(`the engine is silent, so image ${image} is used as it was unpacked`);
        return debugFailure("checking an unpacked image")(error) ?? cached;
      }
    }
    return (await import("../../images/unpack-image.ts")).unpackImage(image, notice, closing);
  }
}

/** Its `own` mounts and its root's, less those of the root that are gone since, or that lie in one of its own. */
export function mountsOn(root: Root, spec: SandboxSpec, own: Mount[], { owner }: RunnerContext): TypedMount[] {
  const isTaken = (path: string) => own.some(({ target }) => target !== HOME_DIR && isWithin(target, path));
  const mounts = root.mounts.filter(({ source, target }) => !isTaken(target) && existsSync(source));
  for (const { target } of own) {
    const above = mounts.find((mount) => isWithin(mount.target, target));
    if (!above || existsSync(target)) continue;
    const fault = `the mount at ${quote(target)} has no place, since image host has ${quote(above.target)} read-only`;
    throw new PosternError("denied", `${fault}: choose another target`);
  }
  // The user's home may have the same path as the sandbox's.
  const inHome = mounts.filter(({ target }) => isWithin(HOME_DIR, target));
  provideMountPoints({ tree: sourceOf(spec, WORK_DIR), home: sourceOf(spec, HOME_DIR) }, inHome, [], owner);
  const isFolder = (path: string) => statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
  return [...mounts, ...own].map((mount) => ({ ...mount, isFolder: isFolder(mount.source) }));
}
