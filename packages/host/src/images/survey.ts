import * as fs from "node:fs";
import { basename, join } from "node:path";
import { tolerate } from "@postern/protocol";
import { namesIn, userFolder } from "@postern/system";
import type { ImageInfo } from "dockerode";
import { Engine } from "../engine/engine.ts";
import { removeFromCache } from "../runtime/cache.ts";
import { AGENT_PACKAGES, type AgentName, imageOfAgent, lastStepOf } from "./agent-packages.ts";
import { folderOf, readRecord, recordsFolder } from "./roots.ts";

/** An agent's image that Postern built, and that no container has. */
export interface UnusedImage {
  name: string;
  /** Absent for one that a rebuild has replaced. */
  agent: AgentName | undefined;
  /** Of its own layers, without those of the image beneath. */
  bytes: number;
  createdAt: number;
  remove(): Promise<unknown>;
}

const AGENTS = Object.keys(AGENT_PACKAGES) as AgentName[];

/** Known by its last step, since a name can be given to any image, and a label passes to all that is built on it. */
async function asOwn({ docker }: Engine, { Id, RepoTags, Created }: ImageInfo): Promise<UnusedImage[]> {
  const tags = (RepoTags ?? []).filter((tag) => tag !== "<none>:<none>").map((tag) => tag.replace(/^localhost\//, ""));
  const agent = AGENTS.find((one) => tags.join() === `${imageOfAgent(one)}:latest`);
  if (tags.length > 0 && !agent) return [];
  const image = docker.getImage(Id);
  const steps: { CreatedBy: string; Size: number }[] = await image.history();
  const builtFor = AGENTS.find((one) => steps[0]?.CreatedBy.endsWith(lastStepOf(one)));
  if (!builtFor) return [];
  const own = steps.slice(0, steps.findIndex(({ CreatedBy }) => CreatedBy.includes("ARG npm_config_registry")) + 1);
  const bytes = own.reduce((sum, { Size }) => sum + Size, 0);
  const name = agent ? imageOfAgent(agent) : `${Id.replace("sha256:", "").slice(0, 12)} (an earlier ${builtFor})`;
  return [{ name, agent, bytes, createdAt: Created * 1000, remove: () => image.remove() }];
}

function mountsOf(pid: string): string {
  try {
    return fs.readFileSync(`/proc/${pid}/mountinfo`, "utf8");
  } catch (error) {
    return tolerate("ENOENT", "ESRCH", "EINVAL", "EACCES", "EPERM")(error) ?? "";
  }
}

/** The native runner's cached roots that no sandbox stands on. */
export function unusedRoots() {
  const cache = userFolder("CACHE");
  const folders = namesIn(cache).flatMap((name) => (/^root-\w+$/.test(name) ? join(cache, name) : []));
  if (folders.length === 0) return [];
  const records = namesIn(recordsFolder()).flatMap((file) => readRecord(join(recordsFolder(), file)) ?? []);
  const mounts = namesIn("/proc").flatMap((name) => (/^\d+$/.test(name) ? mountsOf(name) : []));
  return folders
    .filter((path) => !mounts.some((table) => table.includes(`/${basename(path)}/`)))
    .map((path) => {
      const names = records.flatMap(({ id, name }) => (folderOf(id) === path ? name : []));
      const nameless = fs.existsSync(join(path, "rootfs")) ? "an earlier image" : "host";
      const remove = () => removeFromCache(path);
      return { name: `${names.join(", ") || nameless} (unpacked)`, path, lastUsed: fs.statSync(path).mtimeMs, remove };
    });
}

/** What `prune` needs of the engine: the images that it may take, and the host's paths that any container mounts. */
export async function surveyEngine(notice?: Engine["notice"]): Promise<{ images: UnusedImage[]; mounted: string[] }> {
  const engine = new Engine(undefined, notice);
  try {
    const [containers, all] = await Promise.all([
      engine.docker.listContainers({ all: true }),
      engine.docker.listImages(),
    ]);
    const unused = all.filter(({ Id }) => !containers.some(({ ImageID }) => Id.endsWith(ImageID)));
    return {
      images: (await Promise.all(unused.map((image) => asOwn(engine, image)))).flat(),
      mounted: containers.flatMap(({ Mounts }) => Mounts.flatMap(({ Source }) => Source || [])),
    };
  } catch (error) {
    throw engine.failure("list its images", error);
  }
}
