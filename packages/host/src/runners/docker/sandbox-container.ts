import type Docker from "dockerode";
import type { Containers } from "../../engine/containers.ts";
import { ATTACHED, OWNER_LABEL } from "../../engine/containers.ts";
import type { Engine } from "../../engine/engine.ts";
import type { EngineSetup } from "../../engine/engine-setup.ts";
import { hasOwnKernel } from "../../engine/traits.ts";
import { DirectLink } from "../../link/direct-link.ts";
import { scratchFolders } from "../../policy/mounts.ts";
import { type SandboxSpec, SYSCTLS } from "../../policy/specification.ts";
import { containerMounts, HOSTNAME, scratchOptions } from "../../runtime/container.ts";
import { GUEST_COMMAND } from "../../runtime/runtime.ts";
import type { RunnerContext } from "../runner.ts";

/** What the parts of the Docker runner share. */
export interface DockerSetup extends EngineSetup {
  context: RunnerContext;
  engine: Engine;
  containers: Containers;
}

/** The guest's runtime. */
export interface Runtime {
  /** As the watcher sees it. */
  folder: string;
  /** Where its Node came from, in words. */
  origin: string;
}

/** The image's values of these would change the guest's own process. */
export const NEUTRAL_ENV = ["NODE_OPTIONS=", "LD_PRELOAD="];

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

/** A specification in the engine's terms. `image` is the id that its name has now. */
export function sandboxContainer(
  spec: SandboxSpec,
  setup: DockerSetup,
  { image, runtime, link }: { image: string; runtime: string; link?: DirectLink | undefined },
): Docker.ContainerCreateOptions {
  const { confinement, paths, info, context } = setup;
  const binds = [...containerMounts(spec, runtime, canMountSocket(setup, spec)), ...(link ? [link.mount] : [])].map(
    (mount) => ({ ...mount, source: paths.translate(mount.source) }),
  );
  const inMemory = scratchOptions(spec).join();
  return {
    ...ATTACHED,
    Image: image,
    Cmd: GUEST_COMMAND,
    Env: link ? [...NEUTRAL_ENV, DirectLink.VARIABLE] : NEUTRAL_ENV,
    User: `${spec.user.uid}:${spec.user.gid}`,
    Hostname: HOSTNAME,
    Labels: { [OWNER_LABEL]: context.label },
    // Beside the "none" network this skips the engine's network set-up altogether, which is half of a start.
    // A runtime with a kernel of its own would then have no loopback.
    NetworkDisabled: !hasOwnKernel(spec.runtime ?? info.DefaultRuntime),
    HostConfig: {
      ...confinement.hostConfig(binds),
      NetworkMode: "none",
      Sysctls: SYSCTLS,
      Tmpfs: Object.fromEntries(scratchFolders(spec.mounts).map((folder) => [folder, inMemory])),
      ...allowance(spec, setup),
    },
  };
}
