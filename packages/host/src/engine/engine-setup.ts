import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { PosternError, quote, tolerate } from "@postern/protocol";
import { type Owner, overlap, type Places, type Settings } from "@postern/settings";
import { isWithin, userFolder } from "@postern/system";
import { checkCacheApart, checkOwner } from "../runtime/container.ts";
import { provideFile } from "../runtime/system-files.ts";
import { type Confinement, confinementFor } from "./confinement.ts";
import { type Engine, statusOf } from "./engine.ts";
import { seccompProfile } from "./seccomp.ts";
import { architectureOf, type EngineInfo, type EngineTraits, ownKernel, traitsOf, type Vantage } from "./traits.ts";

/** What starting any of Postern's containers on an engine rests on. */
export interface EngineSetup extends Confinement {
  info: EngineInfo;
  traits: EngineTraits;
  /** Turns the watcher's path into the engine's. They differ when the watcher is in one of that engine's containers. */
  translate(path: string): string;
  /** Where runtimes are kept, as the watcher sees it. */
  cache: string;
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

async function findHostPaths(engine: Engine): Promise<Pick<Vantage, "container"> & Pick<EngineSetup, "translate">> {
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

/** In a container, folders that look apart may be one and the same on the engine's side. */
function checkApartOnHost(places: Places, translate: EngineSetup["translate"]): void {
  const mounted = Object.entries(places).flatMap(([name, path]) => {
    try {
      return [{ name, path: translate(path) }];
    } catch (error) {
      if (name === "mailbox") return [];
      throw error;
    }
  });
  for (const one of mounted) {
    const other = mounted.find(({ name, path }) => name !== one.name && overlap(path, one.path));
    if (!other) continue;
    const message = `${one.name} and ${other.name} overlap on the engine's host, at ${quote(one.path)}: mount them apart`;
    throw new PosternError("invalid_config", message);
  }
}

export async function inspectEngine(
  engine: Engine,
  settings: Settings,
  places: Places,
  owner: Owner,
): Promise<EngineSetup> {
  checkOwner(owner, places.workspace);
  const [info, { container, translate }] = await Promise.all([engine.info(), findHostPaths(engine)]);
  if (container) checkApartOnHost(places, translate);
  const cache = container ? places.state : userFolder("CACHE");
  checkCacheApart(cache, places);
  const traits = traitsOf(info, { kernel: ownKernel(), container });
  const profile = seccompProfile([architectureOf(info.Architecture)]);
  const seccomp = traits.podman ? translate(provideFile(join(places.state, "seccomp.json"), profile)) : profile;
  return { info, traits, translate, cache, ...confinementFor(traits, settings.selinux, seccomp) };
}
