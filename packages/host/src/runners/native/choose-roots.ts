import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { HOME_DIR, PosternError, quote, tolerate, WORK_DIR } from "@postern/protocol";
import { isWithin, type Mount, type Profile, userFolder } from "@postern/settings";
import { findEndpoint } from "../../engine/endpoint.ts";
import { HOST_IMAGE, hostRoot } from "../../images/host-root.ts";
import { cachedRoot, type Root, type TypedMount } from "../../images/roots.ts";
import { type SandboxSpec, sourceOf } from "../../policy/specification.ts";
import { provideMountPoints } from "../../work-tree/mount-points.ts";
import type { RunnerContext } from "../runner.ts";

/** This runner needs no engine, so a faulty address of one is no reason to stop. */
export function engineSocket(): string | undefined {
  try {
    return findEndpoint(process.env).options.socketPath;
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

/** Undefined for an image that is not in the cache, when no engine answers. */
async function findRoot(image: string, context: RunnerContext): Promise<Root | undefined> {
  const root = image === HOST_IMAGE ? ownRoot(context) : cachedRoot(image);
  if (root) return root;
  const socket = engineSocket();
  if (socket && !existsSync(socket)) return undefined;
  return (await import("../../images/unpack-image.ts")).unpackImage(image, context.notice, context.closing);
}

/** The root of each image, and the profiles that get this machine's programs for want of the usual image. */
export async function chooseRoots(context: RunnerContext) {
  const { settings, notice } = context;
  const roots = new Map<string, Root>();
  async function provide(image: string): Promise<boolean> {
    const root = roots.get(image) ?? (await findRoot(image, context));
    if (root) roots.set(image, root);
    return root !== undefined;
  }
  const images = new Map<Profile, string>();
  for (const profile of context.profiles) {
    if (await provide(profile.image)) continue;
    if (settings.profiles[profile.name]?.image ?? settings.image) {
      const fault = `image ${quote(profile.image)} has to be unpacked once through an engine, and none answers`;
      throw new PosternError("engine_unavailable", `${fault}: start Docker or Podman, or use --image host`);
    }
    if (images.size === 0) notice("no engine answers, so sandboxes get this machine's programs (--image host)");
    await provide(HOST_IMAGE);
    images.set(profile, HOST_IMAGE);
  }
  return { roots, images };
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
