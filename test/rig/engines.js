import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa, execaSync } from "execa";
import { findProgram, REPOSITORY } from "./programs.js";
import { Cleanup, isRoot, scratch, until } from "./scratch.js";

export const NODE_IMAGE = "postern-harness";
export const BUSYBOX_IMAGE = "postern-test-busybox";

/** Runs the Docker CLI against the engine that `env` names, or the usual one, and returns its output. */
export const docker = async (args, env = {}, options = {}) => (await execa("docker", args, { env, ...options })).stdout;

/** Why tests that need this cannot run, or undefined. In CI nothing may be skipped. */
export function unless(available, reason) {
  if (!available && process.env.CI) throw new Error(`CI must run every test, but ${reason}`);
  return available ? undefined : reason;
}

export const noDocker = () =>
  unless(execaSync("docker", ["version"], { reject: false }).exitCode === 0, "no Docker engine answers");

export const noPrivateEngine = (program) =>
  unless(isRoot && findProgram(program) && findProgram("ip"), `a private engine needs root, ${program} and iproute2`);

export function noBusybox() {
  const busybox = findProgram("busybox");
  return unless(busybox && execaSync("ldd", [busybox], { reject: false }).failed, "no static busybox is installed");
}

/** Imports an image that holds nothing but busybox, with `changes` as Dockerfile lines. */
export async function importBusybox(env = {}, name = BUSYBOX_IMAGE, changes = []) {
  const cleanup = new Cleanup();
  const root = scratch(cleanup);
  const busybox = findProgram("busybox");
  mkdirSync(join(root, "bin"));
  cpSync(busybox, join(root, "bin/busybox"), { dereference: true });
  for (const applet of (await execa({ lines: true })`${busybox} --list`).stdout) {
    if (applet !== "busybox") symlinkSync("busybox", join(root, "bin", applet));
  }
  const archive = join(scratch(cleanup), "image.tar");
  await execa("tar", ["-cf", archive, "-C", root, "bin"]);
  await docker(["import", ...changes.flatMap((line) => ["--change", line]), archive, name], env);
  await cleanup.run();
}

/** An engine of the test's own, which it may stop and start. */
export async function privateEngine(cleanup, kind) {
  const dir = scratch(cleanup, "postern-e-");
  const env = { DOCKER_HOST: `unix://${dir}/engine.sock` };
  const answers = async () => !(await execa("docker", ["version"], { env, reject: false })).failed;
  let daemon;
  const engine = {
    env,
    socket: join(dir, "engine.sock"),
    async start() {
      const options = { reject: false, all: true, stdin: "ignore", forceKillAfterDelay: 30_000 };
      daemon = execa(join(REPOSITORY, "docker/private-engine.sh"), [kind, dir], options);
      const died = daemon.then(({ all }) => Promise.reject(new Error(`${kind} did not start:\n${all}`)));
      await Promise.race([until(answers), died]);
    },
    async stop() {
      daemon.kill();
      await daemon;
    },
  };
  cleanup.add(() => engine.stop());
  await engine.start();
  return engine;
}
