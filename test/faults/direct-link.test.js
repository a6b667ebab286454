import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { served } from "../rig/durable.js";
import { noDocker, unless } from "../rig/engines.js";
import { isRoot } from "../rig/scratch.js";
import { connectTo } from "../rig/sdk.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";

skipAll(noDocker());

const REJOIN = String.raw`net.connect("\0postern-guest").on("close", () => console.log("closed")).resume()`;

test("no command finds the guest's link, looks into the guest, or takes the watcher's place", async () => {
  const site = await served("docker");
  const box = await (await connectTo(site)).open({ durable: true });
  const shown = async (command) => {
    const { stdout, stderr } = await box.commands.run(command);
    return stdout + stderr;
  };
  expect(await shown("ls -A /dev/postern; env | grep GUEST_LINK")).toBe("");
  expect(readdirSync(join(site.state, "links"))).toEqual([]);
  expect(await shown("ls /proc/$$/fd; :")).toBe("0\n1\n2\n");
  for (const name of ["mem", "fd/1"]) expect(await shown(`: </proc/$PPID/${name}`)).toContain("Permission denied");
  expect(await shown(["node", "-e", REJOIN])).toBe("closed\n");
  // The engine's stream carries no frames.
  expect(await shown("echo garbage >/proc/1/fd/1; echo served")).toBe("served\n");
  expect(await shown("cat /proc/self/oom_score_adj")).toBe("1000\n");
});

test("a guest on a direct link starts without the links' folder, and leaves when its watcher is killed", async () => {
  const site = await served("docker");
  rmSync(join(site.state, "links"), { recursive: true });
  await site.printed(site.send({ argv: ["sh", "-c", "echo up; exec sleep 600"] }), "up");
  expect(readdirSync(join(site.state, "links"))).toEqual([]);
  await site.watcher.stop("SIGKILL");
  await expect.poll(() => site.containers()).toEqual([]);
});

test("with no room for a link, a sandbox is served over the engine's stream", async ({ skip }) => {
  const reason = unless(isRoot, "mounting a small disk needs root");
  skip(Boolean(reason), reason);
  const site = await newSite("docker");
  const links = join(site.state, "links");
  mkdirSync(links, { recursive: true });
  await execa("mount", ["-t", "tmpfs", "-o", "nr_inodes=1", "tmpfs", links]);
  testCleanup().add(() => execa("umount", ["--lazy", links]));
  await site.start(["--warm", "0"]);
  expect(await site.ask({ argv: ["test", "!", "-e", "/dev/postern"] })).toMatchObject({ exit: 0 });
});
