import type Docker from "dockerode";
import type { Profile } from "../../policy/profiles.ts";
import { GUEST_COMMAND } from "../runtime.ts";
import type { Bind, Confinement } from "./confinement.ts";

export const OWNER_LABEL = "postern.owner";

/** The image's values of these would change the guest's own process. */
export const NEUTRAL_ENV = ["NODE_OPTIONS=", "LD_PRELOAD="];

/** What every container needs that is driven through its stdio, and is to end when its stdin does. */
export const ATTACHED = {
  Entrypoint: [],
  WorkingDir: "/",
  Healthcheck: { Test: ["NONE"] },
  OpenStdin: true,
  StdinOnce: true,
  AttachStdin: true,
  AttachStdout: true,
  AttachStderr: true,
} satisfies Docker.ContainerCreateOptions;

export interface SandboxContainer {
  image: string;
  label: string;
  profile: Profile;
  binds: Bind[];
  confinement: Confinement;
  engineCpus: number;
}

export function sandboxContainer(wanted: SandboxContainer): Docker.ContainerCreateOptions {
  const { profile, confinement } = wanted;
  const { memoryBytes, cpus, processes, tmpBytes } = profile.limits;
  return {
    ...ATTACHED,
    Image: wanted.image,
    Cmd: GUEST_COMMAND,
    Env: NEUTRAL_ENV,
    User: `${confinement.user.uid}:${confinement.user.gid}`,
    Hostname: "sandbox",
    Labels: { [OWNER_LABEL]: wanted.label },
    // Beside the "none" network this skips the engine's network set-up altogether, which is half of a start.
    NetworkDisabled: true,
    HostConfig: {
      ...confinement.hostConfig(wanted.binds),
      NetworkMode: "none",
      Tmpfs: { "/tmp": `rw,exec,nosuid,nodev,mode=1777,size=${tmpBytes}` },
      Memory: memoryBytes,
      MemorySwap: memoryBytes,
      NanoCpus: Math.round(Math.min(cpus, wanted.engineCpus) * 1e9),
      PidsLimit: processes || -1,
      ...(profile.runtime && { Runtime: profile.runtime }),
    },
  };
}
