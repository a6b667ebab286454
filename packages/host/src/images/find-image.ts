import { PosternError, quote } from "@postern/protocol";
import type { ContainerCreateOptions } from "dockerode";
import { type Engine, statusOf } from "../engine/engine.ts";
import { architectureOf } from "../engine/traits.ts";
import { HOST_IMAGE } from "./host-root.ts";

/** How the names begin that `postern image` gives to a project's images. */
export const PROJECT_PREFIX = "postern-project-";

export interface Image {
  id: string;
  /** As Node names it. */
  arch: string;
  env: Record<string, string>;
  config: Pick<ContainerCreateOptions, "Labels" | "ExposedPorts" | "Healthcheck">;
  /** When it was made, if it is the fallback for an image that could not be pulled, or an agent's image on that. */
  fallbackSince?: number;
}

/** The comment of the fallback image, since an import takes no label, and the label of an agent's image on it. */
export const FALLBACK_MARK = "postern.stand-in";

function checkImageName(name: string): void {
  if (name === HOST_IMAGE) {
    const wayOut = "add --runner native, or say host:latest for an image of that name";
    throw new PosternError("invalid_config", `image host is this machine's own programs: ${wayOut}`);
  }
  if (/^\w[\w.:/@-]*$/.test(name) && !name.includes("..")) return;
  throw new PosternError("invalid_config", `image ${quote(name)} is not an image name: use NAME or NAME:TAG`);
}

export async function findImage(engine: Engine, name: string): Promise<Image | undefined> {
  checkImageName(name);
  try {
    const { Id, Config, Architecture, Comment, Created } = await engine.docker.getImage(name).inspect();
    const pairs = (Config?.Env ?? []).map((entry) => entry.split(/=(.*)/s, 2));
    const isFallback = Comment === FALLBACK_MARK || Boolean(Config?.Labels?.[FALLBACK_MARK]);
    const image = { id: Id, arch: architectureOf(Architecture), env: Object.fromEntries(pairs), config: Config ?? {} };
    return isFallback ? { ...image, fallbackSince: Date.parse(Created) } : image;
  } catch (error) {
    if (statusOf(error) === 404) return undefined;
    throw engine.failure(`inspect image ${quote(name)}`, error);
  }
}
