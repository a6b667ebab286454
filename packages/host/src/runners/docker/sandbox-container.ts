import { LINK_VARIABLE, PosternError } from "@postern/protocol";
import type { Mount } from "@postern/settings";
import type Docker from "dockerode";
import { ATTACHED, type Containers, type Running } from "../../engine/containers.ts";
import type { Engine } from "../../engine/engine.ts";
import type { EngineEvents } from "../../engine/engine-events.ts";
import type { EngineSetup } from "../../engine/engine-setup.ts";
import { hasOwnKernel, withAdvice } from "../../engine/traits.ts";
import type { ImageCache } from "../../images/images.ts";
import { type SandboxSpec, SYSCTLS, scratchFolders } from "../../policy/specification.ts";
import { containerMounts, HOSTNAME, scratchOptions } from "../../runtime/container.ts";
import { GUEST_COMMAND, GUEST_ENV } from "../../runtime/runtime.ts";
import type { RunnerContext } from "../runner.ts";

/** What the parts of the Docker runner share. */
export interface DockerSetup extends EngineSetup {
  context: RunnerContext;
  engine: Engine;
  containers: Containers;
  events: EngineEvents;
  images: ImageCache;
}

export const envList = (env: Record<string, string>): string[] => Object.entries(env).map((pair) => pair.join("="));

/** Starts a locked-down container with these folders of the watcher's. Its own `HostConfig` has the last word. */
export function startConfined(
  { containers, hostConfig, translate }: DockerSetup,
  mounts: Mount[],
  options: Docker.ContainerCreateOptions,
): Promise<Running> {
  const binds = mounts.map((mount) => ({ ...mount, source: translate(mount.source) }));
  return containers.start({ ...options, HostConfig: { ...hostConfig(binds), ...options.HostConfig } });
}

/** A handler for a failed start, which adds what the engine's traits explain. */
export const advise =
  ({ traits }: DockerSetup) =>
  (error: PosternError): never => {
    throw new PosternError(error.code, withAdvice(error.message, traits), { cause: error });
  };

/** A socket does not cross into another kernel, and SELinux keeps one container from another's. */
export const canMountSocket = ({ info, traits, context }: DockerSetup, { runtime }: Pick<SandboxSpec, "runtime">) =>
  !traits.virtual &&
  !hasOwnKernel(runtime ?? info.DefaultRuntime) &&
  (!traits.selinux || context.settings.selinux === "disable");

/** The limits and the runtime of a sandbox, and of each of its services. */
export const allowance = ({ limits, runtime }: SandboxSpec, { info }: DockerSetup): Docker.HostConfig => ({
  ShmSize: limits.tmpBytes,
  Memory: limits.memoryBytes,
  MemorySwap: limits.memoryBytes,
  NanoCpus: Math.round(Math.min(limits.cpus, info.NCPU) * 1e9),
  PidsLimit: limits.processes || -1,
  ...(runtime && { Runtime: runtime }),
});

/** Starts a specification's container. `image` is the id that its name has now, and `link` the folder of a direct link. */
export async function startSandbox(
  spec: SandboxSpec,
  setup: DockerSetup,
  { image, runtime, link }: { image: string; runtime: string; link: Mount | undefined },
): Promise<Running> {
  const mounts = [...containerMounts(spec, runtime, canMountSocket(setup, spec)), ...(link ? [link] : [])];
  const inMemory = scratchOptions(spec).join();
  return startConfined(setup, mounts, {
    ...ATTACHED,
    Image: image,
    Cmd: GUEST_COMMAND,
    Env: envList({ ...GUEST_ENV, ...(link && { [LINK_VARIABLE]: "1" }) }),
    User: `${spec.user.uid}:${spec.user.gid}`,
    Hostname: HOSTNAME,
    // Beside the "none" network this skips the engine's network set-up altogether, which is half of a start.
    // A runtime with a kernel of its own would then have no loopback.
    NetworkDisabled: !hasOwnKernel(spec.runtime ?? setup.info.DefaultRuntime),
    HostConfig: {
      NetworkMode: "none",
      Sysctls: SYSCTLS,
      Tmpfs: Object.fromEntries(scratchFolders(spec.mounts).map((folder) => [folder, inMemory])),
      ...allowance(spec, setup),
    },
  }).catch(advise(setup));
}
