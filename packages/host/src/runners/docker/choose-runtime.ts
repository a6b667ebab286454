import { cpSync, existsSync, lstatSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { codeOf, messageOf, PosternError, quote } from "@postern/protocol";
import { DEFAULT_IMAGE, shortHash } from "@postern/settings";
import { ATTACHED, OWNER_LABEL } from "../../engine/containers.ts";
import { architectureOf } from "../../engine/engine.ts";
import { withAdvice } from "../../engine/traits.ts";
import { provideImage } from "../../images/images.ts";
import { LastWords } from "../../link/guest.ts";
import { placeRuntime } from "../../runtime/assemble-runtime.ts";
import { BUNDLE_DIR, bundleFiles } from "../../runtime/installation.ts";
import { provideRuntime, runtimeFromNode } from "../../runtime/runtime.ts";
import type { SupplyTask } from "../../runtime/supply-runtime.ts";
import type { DockerSetup, Runtime } from "./sandbox-container.ts";

const INSIDE = "/.postern-staging";

/** Runs the image's Node, confined and with no network, on the bundle in `staging`. Gives its last words. */
async function supply({ containers, confinement, paths, context }: DockerSetup, image: string, staging: string) {
  const build = readFileSync(join(BUNDLE_DIR, "build-id"), "utf8");
  const task: SupplyTask = { build, runtime: `${INSIDE}/runtime`, markers: {} };
  const { uid, gid } = confinement.userFor(lstatSync(staging));
  const binds = [{ source: paths.translate(staging), target: INSIDE, readOnly: false }];
  const options = {
    ...ATTACHED,
    Image: image,
    Cmd: ["node", "--", `${INSIDE}/dist/supply-runtime.js`, JSON.stringify(task)],
    Env: ["NODE_OPTIONS="],
    User: `${uid}:${gid}`,
    Labels: { [OWNER_LABEL]: context.label },
    HostConfig: { ...confinement.hostConfig(binds), NetworkMode: "none" },
  };
  const lastWords = new LastWords();
  const hear = (chunk: Buffer) => lastWords.add(chunk);
  const { closed, remove, socket } = await containers.start(options, hear, hear);
  const giveUp = () => socket.destroy();
  context.closing.addEventListener("abort", giveUp);
  if (!context.closing.aborted) await closed;
  context.closing.removeEventListener("abort", giveUp);
  await remove();
  context.closing.throwIfAborted();
  return lastWords;
}

/** Makes `folder` a runtime that has an image's Node and libraries. */
async function assembleFromImage(setup: DockerSetup, image: { name: string; id: string }, folder: string) {
  const { engine, info, traits, context } = setup;
  const refuse = (fault: string) =>
    new PosternError(
      "unsupported",
      `the image ${quote(image.name)} cannot give sandboxes their Node: set guestImage to one with Node 20.19 or later on glibc, for ${info.Architecture}${withAdvice(fault, traits)}`,
    );
  const arch = architectureOf((await engine.docker.getImage(image.id).inspect()).Architecture);
  if (arch !== architectureOf(info.Architecture)) throw refuse(`; this one is for ${arch}`);
  context.notice(`taking the sandboxes' Node from image ${image.name}`);
  // It brings the tar library, which a run on Linux never needs.
  const { addLinuxAddons } = await import("../../images/linux-addons.ts");
  await placeRuntime(folder, async (staging) => {
    for (const file of bundleFiles()) cpSync(file, join(staging, "dist", basename(file)));
    await addLinuxAddons(join(staging, "dist"), arch, engine.signal);
    const lastWords = await supply(setup, image.id, staging);
    const made = join(staging, "runtime");
    if (!lstatSync(made, { throwIfNoEntry: false })?.isDirectory()) throw refuse(`${lastWords}`);
    return made;
  });
}

async function fromImage(setup: DockerSetup, name: string, because: string): Promise<Runtime> {
  const { id } = await provideImage(setup.engine, name, setup.context.notice);
  const folder = await provideRuntime(setup.cache, [id], (place) => assembleFromImage(setup, { name, id }, place));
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
