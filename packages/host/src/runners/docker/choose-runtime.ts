import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf, messageOf } from "@postern/protocol";
import { DEFAULT_IMAGE, shortHash } from "@postern/settings";
import { provideImage } from "../../images/images.ts";
import { provideRuntime, runtimeFromNode } from "../../runtime/runtime.ts";
import type { DockerSetup, Runtime } from "./docker-setup.ts";

async function fromImage(setup: DockerSetup, name: string, because: string): Promise<Runtime> {
  const { id } = await provideImage(setup.engine, name, setup.context.notice);
  const folder = await provideRuntime(setup.cache, [id], async (place) =>
    (await import("./runtime-from-image.ts")).assembleFromImage(setup, { name, id }, place),
  );
  return { folder, origin: `the image ${name}${because}` };
}

/** Finding out that this Node cannot serve takes a copy of it, so the reason is kept, and pruned like a runtime. */
async function fromOwnNode(setup: DockerSetup): Promise<Runtime> {
  const node = process.execPath;
  const note = join(setup.cache, `runtime-${shortHash(`${node},${statSync(node).mtimeMs}`)}.unfit`);
  try {
    if (!existsSync(note)) return { folder: await runtimeFromNode(setup.cache, node), origin: node };
  } catch (error) {
    if (codeOf(error) !== "unsupported") throw error;
    writeFileSync(note, messageOf(error));
  }
  return fromImage(setup, DEFAULT_IMAGE, `, because ${readFileSync(note, "utf8").replace(/\): .*$/s, ")")}`);
}

/** The guest runs on the Node that the settings name; or else on the watcher's own if it can, and otherwise an image's. */
export async function chooseRuntime(setup: DockerSetup): Promise<Runtime> {
  const { guestNode, guestImage } = setup.context.settings;
  if (guestImage) return fromImage(setup, guestImage, "");
  if (guestNode) return { folder: await runtimeFromNode(setup.cache, guestNode), origin: guestNode };
  return setup.traits.virtual ? fromImage(setup, DEFAULT_IMAGE, "") : fromOwnNode(setup);
}
