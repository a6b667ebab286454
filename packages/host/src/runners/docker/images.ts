import { PosternError } from "@postern/protocol/errors";
import { quote } from "@postern/protocol/printable";
import { DEFAULT_IMAGE } from "../../settings/schema.ts";
import { type Engine, statusOf } from "./engine.ts";
import { followProgress } from "./progress.ts";

export interface Image {
  id: string;
  env: Record<string, string>;
}

/** The default image is this one under Postern's name, or where it cannot be pulled, one made from the machine. */
const DEFAULT_SOURCE = "node:22-bookworm";

type Notice = (message: string) => void;

export async function findImage(engine: Engine, name: string): Promise<Image | undefined> {
  if (!/^\w[\w.:/@-]*$/.test(name) || name.includes("..")) {
    throw new PosternError("invalid_config", `image ${quote(name)} is not an image name: use NAME or NAME:TAG`);
  }
  try {
    const { Id, Config } = await engine.docker.getImage(name).inspect();
    const pairs = (Config?.Env ?? []).map((entry) => entry.split(/=(.*)/s, 2));
    return { id: Id, env: Object.fromEntries(pairs) };
  } catch (error) {
    if (statusOf(error) === 404) return undefined;
    throw engine.failure(`inspect image ${quote(name)}`, error);
  }
}

async function pull(engine: Engine, name: string, notice: Notice): Promise<void> {
  notice(`pulling image ${name}`);
  try {
    // Without a tag the engine would pull every tag.
    await followProgress(await engine.patient.pull(/[:@][^/]*$/.test(name) ? name : `${name}:latest`), notice);
  } catch (error) {
    const { message } = engine.failure(`pull the missing image ${quote(name)}`, error);
    throw new PosternError("engine_unavailable", `${message}; check the name, or \`docker pull\` or build it first`);
  }
}

/** Makes the default image anew. Its name is never pulled, since anyone could publish under it. */
export async function buildDefaultImage(engine: Engine, notice: Notice, fromMachine = false): Promise<void> {
  if (!fromMachine) {
    try {
      await pull(engine, DEFAULT_SOURCE, notice);
      await engine.docker.getImage(DEFAULT_SOURCE).tag({ repo: DEFAULT_IMAGE, tag: "latest" });
      return;
    } catch {
      notice(`${DEFAULT_SOURCE} cannot be pulled`);
    }
  }
  await (await import("./machine-image.ts")).importMachineImage(engine, DEFAULT_IMAGE, notice);
}

/** The image, pulled or built if the engine lacks it. */
export async function provideImage(engine: Engine, name: string, notice: Notice): Promise<Image> {
  const present = await findImage(engine, name);
  if (present) return present;
  const isDefault = name === DEFAULT_IMAGE || name === `${DEFAULT_IMAGE}:latest`;
  await (isDefault ? buildDefaultImage(engine, notice) : pull(engine, name, notice));
  const image = await findImage(engine, name);
  if (!image) throw new PosternError("engine_unavailable", `image ${quote(name)} is missing: pull or build it first`);
  notice(`image ${name} is ready`);
  return image;
}
