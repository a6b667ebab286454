import { chmodSync, existsSync, linkSync, lstatSync, mkdirSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { codeOf, messageOf, PosternError, quote } from "@postern/protocol";
import { isWithin, unpackInto } from "@postern/system";
import { Engine } from "../engine/engine.ts";
import { provideImage } from "./images.ts";
import { cacheRoot, type Root } from "./roots.ts";

/** By this, a later export finds the container of one that was killed. */
const EXPORT_LABEL = "postern.export";
const ABANDONED_AFTER_MS = 60 * 60 * 1000;

/** Both ends must be in the root, and be reached through no link. */
function linkWithin(root: string, name: string, target: string): void {
  const [path, existing] = [join(root, name), join(root, target)];
  const isInside = (folder: string) => isWithin(root, folder) && existsSync(folder) && realpathSync(folder) === folder;
  if (![path, existing].map(dirname).every(isInside) || lstatSync(existing).isDirectory()) {
    throw new PosternError("path_refused", `the hard link ${quote(name)} leads out of the image`);
  }
  linkSync(existing, path);
}

/** Whatever the archive holds, nothing is written outside `folder`, and there is no device and nothing set-user-id. */
export async function unpackRoot(folder: string, archive: AsyncIterable<Uint8Array>): Promise<void> {
  const hardLinks: [name: string, target: string][] = [];
  const dropped = new Set<string>();
  mkdirSync(folder);
  chmodSync(folder, 0o755);
  await unpackInto(folder, archive, {
    adapt(header) {
      const { type, name, linkname, mode = 0 } = header;
      // An ordinary user could not remove what a read-only folder holds.
      if (type === "directory") return { ...header, mode: mode | 0o700 };
      if (type === "file" || type === "symlink") return header;
      if (type === "link" && !dropped.has(linkname ?? "")) hardLinks.push([name, linkname ?? ""]);
      else dropped.add(name);
      return undefined;
    },
  });
  const root = realpathSync(folder);
  for (const [name, target] of hardLinks) linkWithin(root, name, target);
}

/** The engine lays the layers over each other, in a container that is never started. */
async function exportImage(engine: Engine, id: string, rootfs: string): Promise<void> {
  const Labels = { [EXPORT_LABEL]: "" };
  for (const left of await engine.docker.listContainers({ all: true, filters: { label: [EXPORT_LABEL] } })) {
    if (Date.now() - left.Created * 1000 > ABANDONED_AFTER_MS) await engine.remove(left.Id);
  }
  const container = await engine.docker.createContainer({ Image: id, Entrypoint: [], Cmd: ["/none"], Labels });
  try {
    const archive = await engine.patient.getContainer(container.id).export({ abortSignal: engine.signal });
    await unpackRoot(rootfs, archive as AsyncIterable<Uint8Array>);
  } finally {
    await engine.remove(container.id);
  }
}

/** Takes an image from the engine into the cache. Undefined when no engine answers. */
export async function unpackImage(
  name: string,
  notice: Engine["notice"],
  signal: AbortSignal,
): Promise<Root | undefined> {
  const engine = new Engine(signal, notice);
  try {
    await engine.ping();
  } catch (error) {
    if (codeOf(error) === "engine_unavailable") return undefined;
    throw error;
  }
  const { id, env, arch } = await provideImage(engine, name);
  return cacheRoot({ name, id, env }, async (rootfs) => {
    try {
      if (arch !== process.arch) throw new Error(`it is for ${arch}`);
      notice(`unpacking image ${name}, once`);
      await exportImage(engine, id, rootfs);
    } catch (cause) {
      signal.throwIfAborted();
      const message = `image ${quote(name)} could not be unpacked (${messageOf(cause)}): mend that, or use --image host`;
      throw new PosternError("engine_unavailable", message, { cause });
    }
  });
}
