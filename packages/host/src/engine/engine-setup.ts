import { join } from "node:path";
import { PosternError, quote } from "@postern/protocol";
import type { Settings } from "@postern/settings";
import { type Owner, overlap, type Places, userFolder } from "@postern/settings";
import { checkCacheApart, checkOwner } from "../runtime/container.ts";
import { provideFile } from "../runtime/system-files.ts";
import { type Confinement, confinementFor } from "./confinement.ts";
import { architectureOf, type Engine, type EngineInfo } from "./engine.ts";
import { findHostPaths, type HostPaths } from "./host-paths.ts";
import { seccompProfile } from "./seccomp.ts";
import { type EngineTraits, ownKernel, traitsOf } from "./traits.ts";

/** What starting any of Postern's containers on an engine rests on. */
export interface EngineSetup {
  info: EngineInfo;
  traits: EngineTraits;
  paths: HostPaths;
  confinement: Confinement;
  /** Where runtimes are kept, as the watcher sees it. */
  cache: string;
}

/** In a container, folders that look apart may be one and the same on the engine's side. */
function checkApartOnHost(places: Places, { translate }: HostPaths): void {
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
  const [info, paths] = await Promise.all([engine.info(), findHostPaths(engine)]);
  if (paths.container) checkApartOnHost(places, paths);
  const cache = paths.container ? places.state : userFolder("CACHE");
  checkCacheApart(cache, places);
  const traits = traitsOf(info, { kernel: ownKernel(), container: paths.container });
  const profile = seccompProfile([architectureOf(info.Architecture)]);
  const seccomp = traits.podman ? paths.translate(provideFile(join(places.state, "seccomp.json"), profile)) : profile;
  return { info, traits, paths, cache, confinement: confinementFor(traits, settings.selinux, seccomp) };
}
