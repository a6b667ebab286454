import { chmodSync, cpSync, existsSync, lstatSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { addAbortSignal } from "node:stream";
import { codeOf, messageOf, PosternError, quote } from "@postern/protocol";
import { DEFAULT_IMAGE } from "@postern/settings";
import { ATTACHED } from "../../engine/containers.ts";
import { architectureOf, withAdvice } from "../../engine/traits.ts";
import { provideCached } from "../../runtime/cache.ts";
import { buildId, bundleFiles } from "../../runtime/installation.ts";
import { runtimeFolder, runtimeFromNode } from "../../runtime/runtime.ts";
import type { SupplyTask } from "../../runtime/supply-runtime.ts";
import { advise, type DockerSetup, startConfined } from "./sandbox-container.ts";

const INSIDE = "/.postern-staging";

interface Choice {
  /** The folder, as the watcher sees it. */
  runtime: string;
  /** Where its Node came from, in words. */
  origin: string;
}

/** Runs the image's Node, confined and with no network, on the bundle in `staging`. Gives its last words. */
async function supply(setup: DockerSetup, image: string, staging: string): Promise<string> {
  const { closing } = setup.context;
  const task: SupplyTask = { build: buildId(), runtime: `${INSIDE}/runtime`, markers: {} };
  const { uid, gid } = setup.userFor(lstatSync(staging));
  const mounts = [{ source: staging, target: INSIDE, readOnly: false }];
  const { closed, remove, socket, output } = await startConfined(setup, mounts, {
    ...ATTACHED,
    Image: image,
    Cmd: ["node", "--", `${INSIDE}/dist/supply-runtime.js`, JSON.stringify(task)],
    Env: ["NODE_OPTIONS="],
    User: `${uid}:${gid}`,
    HostConfig: { NetworkMode: "none" },
  }).catch(advise(setup));
  addAbortSignal(closing, socket);
  await closed;
  await remove();
  closing.throwIfAborted();
  return output.lastWords;
}

/** A runtime that has an image's Node and libraries. */
async function fromImage(setup: DockerSetup, name: string, because = ""): Promise<Choice> {
  const { engine, info, traits } = setup;
  const { id, arch } = await setup.images.provide(name);
  const refuse = (fault: string) =>
    new PosternError(
      "unsupported",
      `the image ${quote(name)} cannot give sandboxes their Node: set guestImage to one with Node 20.19 or later on glibc, for ${info.Architecture}${withAdvice(fault, traits)}`,
    );
  const runtime = await provideCached(runtimeFolder(setup.cache, id), async (staging) => {
    if (arch !== architectureOf(info.Architecture)) throw refuse(`; this one is for ${arch}`);
    engine.notice(`taking the sandboxes' Node from image ${name}`);
    chmodSync(staging, 0o755);
    for (const file of bundleFiles()) cpSync(file, join(staging, "dist", basename(file)));
    // It brings the tar library, which a run on Linux never needs.
    await (await import("../../images/npm.ts")).addLinuxAddons(join(staging, "dist"), arch, engine.signal);
    const lastWords = await supply(setup, id, staging);
    const made = join(staging, "runtime");
    if (!lstatSync(made, { throwIfNoEntry: false })?.isDirectory()) throw refuse(lastWords);
    return made;
  });
  return { runtime, origin: `the image ${name}${because}` };
}

/** Finding out that this Node cannot serve takes a copy of it, so this build keeps the reason, like a runtime. */
async function fromOwnNode(setup: DockerSetup): Promise<Choice> {
  const node = process.execPath;
  const note = `${runtimeFolder(setup.cache, node, statSync(node).mtimeMs)}.unfit`;
  try {
    if (!existsSync(note)) return { runtime: await runtimeFromNode(setup.cache, node), origin: node };
  } catch (error) {
    if (codeOf(error) !== "unsupported") throw error;
    writeFileSync(note, messageOf(error));
  }
  return fromImage(setup, DEFAULT_IMAGE, `, because ${readFileSync(note, "utf8").replace(/\): .*$/s, ")")}`);
}

/** The guest runs on the Node that the settings name; or else on the watcher's own if it can, and otherwise an image's. */
export async function chooseRuntime(setup: DockerSetup): Promise<Choice> {
  const { guestNode, guestImage } = setup.context.settings;
  if (guestImage) return fromImage(setup, guestImage);
  if (guestNode) return { runtime: await runtimeFromNode(setup.cache, guestNode), origin: guestNode };
  return setup.traits.virtual ? fromImage(setup, DEFAULT_IMAGE) : fromOwnNode(setup);
}
