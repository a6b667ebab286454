import { join } from "node:path";
import { clip, messageOf, PosternError } from "@postern/protocol";
import type { Engine } from "../engine/engine.ts";
import { type AgentPackage, lastStepOf } from "./agent-packages.ts";
import { buildLayers, usesMusl } from "./build.ts";
import { FALLBACK_MARK, type Image } from "./find-image.ts";
import { NPM_QUIET, npmInstall } from "./npm.ts";

const TELL_EVERY_MS = 10_000;
const QUIET = NPM_QUIET.join(" ");
// npm 12 would skip the script with which an agent puts its binary in place. Scripts run only in the build's container.
const GLOBALLY = `--global --prefix /usr/local --cache /tmp/npm --dangerously-allow-all-scripts ${QUIET}`;
// Without a network, an install would retry for minutes before it gave up.
const PROBE = `--cache /tmp/npm --fetch-retries=0 --fetch-timeout=20000 ${QUIET}`;

export interface Installation {
  agent: AgentPackage;
  base: Image;
  /** What the image is to be called. */
  name: string;
  /** The name that the image will have in the end, if it is built under another. */
  shownAs?: string;
}

const linesOf = ({ agent, base }: Installation, ...steps: string[]): string[] => [
  `FROM ${base.id}`,
  "ARG npm_config_registry",
  "USER root",
  ...(base.fallbackSince === undefined ? [] : [`LABEL ${FALLBACK_MARK}=1`]),
  `${steps.join("\n")} && ${lastStepOf(agent.command)}`,
];

/** The package's own install script runs in the image, never on this machine. Optional addons are left unbuilt. */
async function installFromMachine(engine: Engine, installation: Installation): Promise<void> {
  const { agent, base, name } = installation;
  const platform = [`--libc=${(await usesMusl(engine, base.id)) ? "musl" : "glibc"}`, `--cpu=${base.arch}`];
  const rebuild = `RUN npm rebuild ${agent.npm.replace(/(?!^)@.*/, "")} ${GLOBALLY}`;
  await buildLayers(engine, name, linesOf(installation, "COPY local /usr/local", rebuild), async (folder) => {
    const args = [agent.npm, "--global", "--prefix", join(folder, "local"), ...platform];
    const said = await npmInstall(args, folder, engine.signal);
    if (!said) return;
    const wayOut = `run \`postern image --agent ${agent.name}\` where npm can reach its registry`;
    throw new PosternError("engine_unavailable", `npm could not install ${agent.npm} (${said}): ${wayOut}`);
  });
}

/** Builds an agent's image: in a container if that can reach the registry, and otherwise with this machine's npm. */
export async function installAgent(engine: Engine, installation: Installation, fromMachine: boolean): Promise<void> {
  const { notice, signal } = engine;
  const { agent, name, shownAs = name } = installation;
  const began = performance.now();
  const tell = () => notice(`still building, after ${Math.round((performance.now() - began) / 1000)} s`);
  const ticker = setInterval(tell, TELL_EVERY_MS);
  notice(`building image ${shownAs} with ${agent.npm}`);
  try {
    if (!fromMachine) {
      try {
        const step = `RUN npm view ${agent.npm} version ${PROBE} && npm install ${agent.npm} ${GLOBALLY}`;
        return await buildLayers(engine, name, linesOf(installation, step));
      } catch (error) {
        signal.throwIfAborted();
        notice(`npm could not install it in a container (${clip(messageOf(error), 80)})`);
      }
    }
    notice("installing with this machine's npm, and copying that into the image");
    await installFromMachine(engine, installation);
  } finally {
    clearInterval(ticker);
  }
}
