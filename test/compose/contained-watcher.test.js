import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { docker, NODE_IMAGE, noDocker } from "../rig/engines.js";
import { REPOSITORY } from "../rig/programs.js";
import { Site } from "../rig/site.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { engineSocket } from "./stack.js";

describe("a watcher in a container", () => {
  const reason = noDocker();
  const image = `postern-test-${crypto.randomUUID()}`;
  skipAll(reason);
  beforeAll(async () => {
    const offline = ["--build-arg", `BASE=${NODE_IMAGE}`, "--build-arg", "PREBUILT=1"];
    if (!reason)
      await docker(["build", "--tag", image, ...offline, "--file", "docker/Dockerfile", "."], {}, { cwd: REPOSITORY });
  });
  afterAll(() => reason || docker(["rmi", "--no-prune", image]));

  /** The site's folder is /outside to this watcher. */
  async function watchInside(workspace) {
    const cleanup = testCleanup();
    const site = new Site(cleanup);
    const name = `postern-test-${crypto.randomUUID()}`;
    const socket = await engineSocket();
    const user = [
      "--user",
      `${process.getuid()}:${process.getgid()}`,
      "--group-add",
      (await execa`stat -c %g ${socket}`).stdout,
    ];
    const mounts = ["--volume", `${socket}:/var/run/docker.sock`, "--volume", `${site.dir}:/outside`];
    const places = ["mailbox", "root", "state"].flatMap((place) => [`--${place}`, `/outside/${place}`]);
    mkdirSync(join(site.workspace, "deeper"));
    const watch = ["watch", ...places, "--workspace", workspace, "--warm", "0"];
    const run = ["run", "--rm", "--name", name, "--network", "none", ...user, ...mounts, image, ...watch];
    const watcher = execa("docker", run, { reject: false, all: true });
    cleanup.add(() => docker(["stop", name], {}, { reject: false }).then(() => watcher));
    return { site, watcher };
  }

  test("mounts its own path as the folder that it is on the engine's host", async () => {
    const { site } = await watchInside("/outside/workspace/deeper");
    writeFileSync(join(site.workspace, "deeper/given"), "from the host\n");
    const answer = await site.ask({ argv: ["sh", "-c", "cat given; echo from the sandbox >made"] });
    expect(answer).toMatchObject({ exit: 0, out: "from the host\n" });
    expect(readFileSync(join(site.workspace, "deeper/made"), "utf8")).toBe("from the sandbox\n");
  });

  test("refuses a path that is on no mount, rather than mount an empty folder", async () => {
    const { watcher } = await watchInside("/tmp");
    const { exitCode, all } = await watcher;
    expect(exitCode).toBe(125);
    expect(all).toMatch(process.getuid() === 0 ? /"\/tmp" exists only inside the watcher's container/ : /"\/tmp"/);
  });
});
