// The root filesystems of sandboxes that no engine starts, as folders in the user's cache.
import { join } from "node:path";
import { PosternError } from "@postern/protocol";
import { type Mount, shortHash } from "@postern/settings";
import { isWithin, readStoredIfWhole, runProgram, type StoredFormat, userFolder, writeStored } from "@postern/system";
import * as z from "zod";
import { isPlaced, markUsed, provideCached } from "../runtime/cache.ts";

/** What a sandbox has beneath its own mounts. */
export interface Root {
  /** Differs whenever `fill` would make something else. */
  id: string;
  env: Record<string, string>;
  /** What it takes from this machine, read-only. */
  mounts: Mount[];
  /** Makes its files at this path. */
  fill(rootfs: string): Promise<void>;
}

export interface TypedMount extends Mount {
  isFolder: boolean;
}

const unpackedSchema = z.object({ name: z.string(), id: z.string(), env: z.record(z.string(), z.string()) });

/** What a name stood for when the engine was last asked. */
export type UnpackedImage = z.output<typeof unpackedSchema>;

const FORMAT: StoredFormat<UnpackedImage> = { what: "an unpacked image's record", version: 1, schema: unpackedSchema };

export const recordsFolder = (): string => join(userFolder("CACHE"), "unpacked");
export const readRecord = (file: string) => readStoredIfWhole(FORMAT, file);
const recordOf = (name: string): string => join(recordsFolder(), `${shortHash(name.replace(/:latest$/, ""))}.json`);
export const folderOf = (key: string, parent = userFolder("CACHE")): string => join(parent, `root-${shortHash(key)}`);

/** A cached folder, which only this user can enter. It holds `rootfs`, which `fill` makes on first need. */
const provideFolder = (folder: string, fill: Root["fill"]): Promise<string> =>
  provideCached(folder, (staging) => fill(join(staging, "rootfs")).then(() => staging));

function rootOf({ id, env }: UnpackedImage): Root {
  return {
    id,
    env,
    mounts: [],
    async fill(rootfs) {
      const { failure, stderr } = await runProgram("cp", ["-al", join(folderOf(id), "rootfs"), rootfs]);
      if (failure) throw new PosternError("engine_unavailable", `a root could not be made: ${stderr || failure}`);
    },
  };
}

/** Undefined for an image that has to be unpacked first. */
export function cachedRoot(name: string): Root | undefined {
  const image = readRecord(recordOf(name));
  return image && isPlaced(folderOf(image.id)) ? rootOf(image) : undefined;
}

/** `unpack` is called unless the cache has the image under another name. */
export async function cacheRoot(image: UnpackedImage, unpack: Root["fill"]): Promise<Root> {
  await provideFolder(folderOf(image.id), unpack);
  writeStored(FORMAT, recordOf(image.name), image);
  return rootOf(image);
}

/**
 * The cached folder whose `rootfs` a sandbox with these mounts has. An OCI runtime leaves its mount points there, so
 * sandboxes share one only if they have the same. It lies in the root's own folder, whose `rootfs` it has hard links to.
 */
export function provideRootFolder(root: Root, mounts: TypedMount[]): Promise<string> {
  const points = mounts
    .filter(({ target }) => !mounts.some((other) => other.target !== target && isWithin(other.target, target)))
    .map(({ target, isFolder }) => [target, isFolder]);
  markUsed(folderOf(root.id));
  return provideFolder(folderOf(JSON.stringify(points), folderOf(root.id)), root.fill);
}
