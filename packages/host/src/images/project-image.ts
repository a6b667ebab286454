import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import { debugFailure, PosternError, quote } from "@postern/protocol";
import { DEFAULT_IMAGE, shortHash } from "@postern/settings";
import type { Engine } from "../engine/engine.ts";
import { installAgent } from "./agent-image.ts";
import type { AgentPackage } from "./agent-packages.ts";
import { buildLayers, succeedsIn, usesMusl } from "./build.ts";
import { buildDevcontainer } from "./devcontainer.ts";
import { PROJECT_PREFIX } from "./find-image.ts";
import { provideImage } from "./images.ts";

export interface Recipe {
  project: string;
  from?: string | undefined;
  /** True for the project's own file, or the path of one. */
  devcontainer?: string | boolean | undefined;
  apt: string[];
  agent?: AgentPackage | undefined;
  offline?: boolean | undefined;
}

const APT_PACKAGE = /^[a-z\d][a-z\d+.-]+(:[a-z\d]+)?([=/][\w.+:~-]+)?$/;

const refuse = (message: string) => new PosternError("invalid_config", message);

/** It stays the same from build to build, so that a saved `--image` follows. */
export function projectImageName({ project, agent }: Recipe): string {
  const words =
    basename(project)
      .slice(0, 40)
      .toLowerCase()
      .match(/[a-z\d]+/g) ?? [];
  return PROJECT_PREFIX + [...words, shortHash(project).slice(0, 6), ...(agent ? [agent.name] : [])].join("-");
}

/** Takes a list as people paste it too: in one word, with commas or spaces. */
export function aptPackages(given: string[]): string[] {
  const names = given.flatMap((word) => word.match(/[^\s,]+/g) ?? [""]);
  const odd = names.find((name) => !APT_PACKAGE.test(name));
  if (odd === undefined) return names;
  throw refuse(`--apt ${quote(odd)} is not a Debian package's name: use NAME or NAME=VERSION, in small letters`);
}

async function addPackages(engine: Engine, name: string, base: string, packages: string[]): Promise<void> {
  if (!(await succeedsIn(engine, base, "command -v apt-get"))) {
    throw refuse("--apt needs apt-get, which the image beneath lacks: name a Debian or Ubuntu image with --from");
  }
  const install = `DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends ${packages.join(" ")}`;
  const step = `RUN apt-get update -qq && ${install} -o Dpkg::Use-Pty=0 && rm -rf /var/lib/apt/lists/*`;
  await buildLayers(engine, name, [`FROM ${base}`, "USER root", step]);
}

async function addNode(engine: Engine, name: string, base: string): Promise<void> {
  if (!(await succeedsIn(engine, base, "true"))) throw refuse("an agent needs /bin/sh, which the image beneath lacks");
  if (await usesMusl(engine, base)) {
    throw refuse("an agent needs npm, and Postern has no Node for Alpine: `apk add nodejs npm` in that image first");
  }
  engine.notice(`the image has no npm, so it gets the Node and npm of ${DEFAULT_IMAGE}`);
  const gather = [
    "mkdir -p /node/bin /node/lib/node_modules",
    'cp "$(command -v node)" /node/bin',
    'cp -R "$(dirname "$(readlink -f "$(command -v npm)")")/.." /node/lib/node_modules/npm',
    "for name in npm npx; do ln -s ../lib/node_modules/npm/bin/$name-cli.js /node/bin/$name; done",
  ];
  const source = await provideImage(engine, DEFAULT_IMAGE);
  const lines = [`FROM ${source.id}`, `RUN ${gather.join(" && ")}`, `FROM ${base}`, "COPY --from=0 /node /usr/local"];
  await buildLayers(engine, name, lines);
}

/** Builds under a temporary name, so that a step that fails leaves the project's earlier image as it was. */
export async function buildProjectImage(engine: Engine, name: string, recipe: Recipe): Promise<void> {
  const { project, from = DEFAULT_IMAGE, devcontainer, apt, agent, offline = false } = recipe;
  const draft = `${PROJECT_PREFIX}draft-${randomUUID().slice(0, 8)}`;
  const soFar = () => provideImage(engine, draft);
  try {
    if (devcontainer) await buildDevcontainer(engine, draft, project, devcontainer);
    else await engine.docker.getImage((await provideImage(engine, from)).id).tag({ repo: draft });
    if (apt.length > 0) await addPackages(engine, draft, (await soFar()).id, apt);
    if (agent) {
      const { id } = await soFar();
      if (!(await succeedsIn(engine, id, "command -v npm"))) await addNode(engine, draft, id);
      await installAgent(engine, { name: draft, agent, base: await soFar(), shownAs: name }, offline);
    }
    const [repo = name, tag = "latest"] = name.split(/:(?=[^/]*$)/);
    await engine.docker.getImage(draft).tag({ repo, tag });
  } catch (error) {
    const { code, message } = engine.failure(`build ${name}`, error);
    throw new PosternError(code, message.replaceAll(draft, name), { cause: error });
  } finally {
    await engine.docker.getImage(draft).remove().catch(debugFailure("removing a draft image"));
  }
}
