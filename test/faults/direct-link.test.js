import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { served } from "../rig/durable.js";
import { noDocker } from "../rig/engines.js";
import { connectTo } from "../rig/sdk.js";
import { skipAll } from "../rig/suites.js";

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
