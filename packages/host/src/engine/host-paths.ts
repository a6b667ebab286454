import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { PosternError, quote, tolerate } from "@postern/protocol";
import { isWithin } from "@postern/settings";
import { type Engine, statusOf } from "./engine.ts";
import type { Vantage } from "./traits.ts";

/** Turns the watcher's paths into the engine's. They differ when the watcher is in one of that engine's containers. */
export interface HostPaths {
  container: Vantage["container"];
  translate(path: string): string;
}

// An engine binds these three files out of a folder that is named after the container.
const OWN_ID = /containers\/([0-9a-f]{64})\/\S* \/etc\/(?:hostname|hosts|resolv\.conf) /;

function ownContainerId(): string | undefined {
  try {
    return OWN_ID.exec(readFileSync("/proc/self/mountinfo", "utf8"))?.[1];
  } catch (error) {
    return tolerate("ENOENT", "EACCES", "EPERM")(error);
  }
}

type OwnMount = { Type?: string; Source: string; Destination: string };

function translate(mounts: OwnMount[], path: string): string {
  const [mount] = mounts
    .filter(({ Destination }) => isWithin(Destination, path))
    .sort((one, other) => other.Destination.length - one.Destination.length);
  if (mount?.Source && mount.Type !== "tmpfs") return join(mount.Source, relative(mount.Destination, path));
  const message = `${quote(path)} exists only inside the watcher's container, where the engine cannot mount it: put it on a volume or a bind mount`;
  throw new PosternError("invalid_config", message);
}

export async function findHostPaths(engine: Engine): Promise<HostPaths> {
  const same = { container: undefined, translate: (path: string) => path };
  const id = ownContainerId();
  if (!id) return same;
  try {
    const { Mounts, HostConfig } = await engine.docker.getContainer(id).inspect();
    // An engine reports the whole volume as the source of a mount that is only a part of it.
    const mounts = Mounts.map((mount) => {
      const asked = HostConfig.Mounts?.find(({ Target }) => Target === mount.Destination);
      return { ...mount, Source: mount.Source && join(mount.Source, asked?.VolumeOptions?.Subpath ?? "") };
    });
    const container = { ownUsers: !["", "host"].includes(HostConfig.UsernsMode ?? "") };
    return { container, translate: (path) => translate(mounts, path) };
  } catch (error) {
    // The engine runs in this container too. Were it elsewhere, it would refuse mounts whose sources it lacks.
    if (statusOf(error) === 404) return same;
    throw engine.failure("inspect the watcher's own container", error);
  }
}
