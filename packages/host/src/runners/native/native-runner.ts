import { once } from "node:events";
import type { Socket } from "node:net";
import { basename, dirname, join } from "node:path";
import { debugFailure, frameWriter, messageOf, PosternError, within } from "@postern/protocol";
import type { Owner } from "@postern/settings";
import { userFolder } from "@postern/system";
import { HOST_IMAGE } from "../../images/host-root.ts";
import { provideRootFolder, type Root } from "../../images/roots.ts";
import { type Guest, Output } from "../../link/guest.ts";
import type { SandboxSpec } from "../../policy/specification.ts";
import { OUT_OF_MEMORY_EXIT } from "../../runtime/assemble-runtime.ts";
import { keepUsed } from "../../runtime/cache.ts";
import {
  checkCacheApart,
  checkOwner,
  checkSocketOutside,
  containedGuest,
  containerMounts,
} from "../../runtime/container.ts";
import { runtimeFromNode } from "../../runtime/runtime.ts";
import type { CreateRunner, RunnerContext } from "../runner.ts";
import { checkEnforceable, findCgroups, hasLimits } from "./cgroups.ts";
import { engineOptions, mountsOn, Roots } from "./choose-roots.ts";
import { type Container, ociConfig } from "./oci-config.ts";
import { adviceFor, findRuntime, OciRuntime } from "./oci-runtime.ts";

const LEAVE_MS = 300;
const GONE_MS = 20_000;

function startGuest(oci: OciRuntime, spec: SandboxSpec, container: Container, { env }: Root): Guest {
  const { id } = container;
  const child = oci.run(id, ociConfig(spec, container));
  const stream = (child.stdio[3] as Socket).on("error", debugFailure("a guest's stream"));
  const output = new Output();
  child.stderr?.on("data", output.add);
  const gone = once(child, "exit")
    .then(([, signal]) => !signal || oci.delete(id), Boolean)
    .then((isGone) => {
      if (isGone) oci.forget(id);
      return isGone;
    });
  const isGoneWithin = async (ms: number) => (await within(ms, gone).catch(debugFailure("ending a sandbox"))) ?? false;

  function whyEnded([exitCode]: unknown[]): PosternError {
    const { lastWords } = output;
    if (exitCode === OUT_OF_MEMORY_EXIT && spec.limits.memoryBytes > 0) {
      return new PosternError("out_of_memory", "the sandbox passed limits.memoryBytes");
    }
    if (stream.bytesRead > 0)
      return new PosternError("sandbox_lost", `the sandbox or its guest was killed${lastWords}`);
    const advice = adviceFor(lastWords, process.getuid?.() === 0);
    return new PosternError(
      "engine_unavailable",
      `the sandbox did not start${lastWords}${advice ? `; ${advice}` : ""}`,
    );
  }

  return {
    ...containedGuest(spec, env, true),
    read: (listener) => void stream.on("data", listener),
    write: frameWriter(stream),
    ended: once(child, "close").then(whyEnded, (error) => new PosternError("engine_unavailable", messageOf(error))),
    async kill(gently) {
      stream.destroy();
      if (gently && (await isGoneWithin(LEAVE_MS))) return true;
      if (child.exitCode === null) await oci.kill(id);
      return isGoneWithin(GONE_MS);
    },
  };
}

function checkSettings({ settings, places, profiles, owner }: RunnerContext): void {
  if (process.platform !== "linux") {
    throw new PosternError("unsupported", "the native runner needs Linux: use --runner docker");
  }
  if (settings.guestImage) {
    throw new PosternError("unsupported", "guestImage needs an engine: use --runner docker, or set guestNode instead");
  }
  checkOwner(owner, places.workspace);
  checkSocketOutside(engineOptions()?.socketPath, places, profiles);
  checkCacheApart(userFolder("CACHE"), places);
}

/** Hands each sandbox straight to runc or crun. */
export const createRunner: CreateRunner = async (context) => {
  const { settings, places, owner, label } = context;
  checkSettings(context);
  const self: Owner = { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
  const starter = self.uid === 0 ? undefined : self;
  const program = findRuntime(context.profiles);
  const offered = findCgroups(self.uid);
  for (const { limits } of context.profiles) checkEnforceable(limits, offered);
  const isOpenToRoot = !starter && offered.controllers.length > 0;
  const cgroups = isOpenToRoot || context.profiles.some(({ limits }) => hasLimits(limits)) ? offered : undefined;

  const node = settings.guestNode ?? process.execPath;
  const runtime = await runtimeFromNode(userFolder("CACHE"), node);
  const roots = new Roots(context);
  const images = await roots.prepare();
  const hasHost = images.size > 0 || context.profiles.some(({ image }) => image === HOST_IMAGE);
  const taken = hasHost && (await roots.provide(HOST_IMAGE)).mounts.map(({ source }) => source);
  const oci = new OciRuntime(program, cgroups, places.state, label);
  await oci.removeAbandoned();
  const used = new Set([runtime]);
  const keeping = keepUsed(() => [...used]);

  return {
    // runc starts a user namespace only as its root.
    user: starter && basename(program) === "runc" ? { uid: 0, gid: 0 } : owner,
    files: places.state,
    images,
    findings: [
      `sandboxes start on ${program}, as ${starter ? "an ordinary user" : "root"}, with cgroup v${offered.version}`,
      `sandboxes take their Node from ${node}`,
      ...(taken ? [`image host has, read-only: ${taken.join(", ")}`] : []),
    ],
    async start(spec) {
      const root = await roots.provide(spec.image);
      const mounts = mountsOn(root, spec, containerMounts(spec, runtime, true), context);
      const folder = await provideRootFolder(root, mounts);
      used.add(folder).add(dirname(folder));
      const id = oci.newId();
      const container = { id, rootfs: join(folder, "rootfs"), mounts, path: root.env.PATH, starter, cgroups };
      return {
        ...startGuest(oci, spec, container, root),
        outdated: async () =>
          (await roots.provide(spec.image).catch(debugFailure("checking an image")))?.id !== root.id,
      };
    },
    async close() {
      clearInterval(keeping);
      oci.close();
    },
  };
};
