import { join } from "node:path";
import { clip, messageOf, PosternError } from "@postern/protocol";
import { architectureOf } from "../engine/engine.ts";
import { type AgentPackage, lastStepOf } from "./agent-packages.ts";
import { buildLayers, type Target, usesMusl, withStaging } from "./build.ts";
import { FALLBACK_MARK, type Image } from "./find-image.ts";
import { NPM_QUIET, npmInstall } from "./npm.ts";

const TELL_EVERY_MS = 10_000;
const QUIET = NPM_QUIET.join(" ");
// npm 12 would skip the script with which an agent puts its binary in place. Scripts run only in the build's container.
const GLOBALLY = `--global --prefix /usr/local --cache /tmp/npm --dangerously-allow-all-scripts ${QUIET}`;
// Without a network, an install would retry for minutes before it gave up.
const PROBE = `--cache /tmp/npm --fetch-retries=0 --fetch-timeout=20000 ${QUIET}`;

export interface Installation extends Target {
  agent: AgentPackage;
  base: Image;
  /** The name that the image will have in the end, if it is built under another. */
  shownAs?: string;
}

function build(installation: Installation, folder: string, steps: string[]): Promise<void> {
  const { agent, base } = installation;
  return buildLayers(installation, folder, [
    `FROM ${base.id}`,
    "ARG npm_config_registry",
    "USER root",
    ...(base.fallbackSince === undefined ? [] : [`LABEL ${FALLBACK_MARK}=1`]),
    `${steps.join("\n")} && ${lastStepOf(agent.command)}`,
  ]);
}

function installInContainer(installation: Installation): Promise<void> {
  const name = installation.agent.npm;
  const step = `RUN npm view ${name} version ${PROBE} && npm install ${name} ${GLOBALLY}`;
  return withStaging((folder) => build(installation, folder, [step]));
}

/** The package's own install script runs in the image, never on this machine. Optional addons are left unbuilt. */
async function installFromMachine(installation: Installation): Promise<void> {
  const { agent, engine, base } = installation;
  const name = agent.npm;
  const { Architecture } = await engine.docker.getImage(base.id).inspect();
  const libc = (await usesMusl(engine, base.id)) ? "musl" : "glibc";
  const platform = [`--libc=${libc}`, `--cpu=${architectureOf(Architecture)}`];
  await withStaging(async (folder) => {
    const args = [name, "--global", "--prefix", join(folder, "local"), ...platform];
    const said = await npmInstall(args, folder, engine.signal);
    if (said) {
      const wayOut = `run \`postern image --agent ${agent.name}\` where npm can reach its registry`;
      throw new PosternError("engine_unavailable", `npm could not install ${name} (${said}): ${wayOut}`);
    }
    await build(installation, folder, [
      "COPY local /usr/local",
      `RUN npm rebuild ${name.replace(/(?!^)@.*/, "")} ${GLOBALLY}`,
    ]);
  });
}

/** Builds an agent's image: in a container if that can reach the registry, and otherwise with this machine's npm. */
export async function installAgent(installation: Installation, fromMachine: boolean): Promise<void> {
  const { agent, name, shownAs = name, notice } = installation;
  const began = performance.now();
  const tell = () => notice(`still building, after ${Math.round((performance.now() - began) / 1000)} s`);
  const ticker = setInterval(tell, TELL_EVERY_MS);
  notice(`building image ${shownAs} with ${agent.npm}`);
  try {
    if (!fromMachine) {
      try {
        return await installInContainer(installation);
      } catch (error) {
        installation.engine.signal.throwIfAborted();
        notice(`npm could not install it in a container (${clip(messageOf(error), 80)})`);
      }
    }
    notice("installing with this machine's npm, and copying that into the image");
    await installFromMachine(installation);
  } finally {
    clearInterval(ticker);
  }
}
