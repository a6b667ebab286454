import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { constants } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { CALLS, errnosOf } from "../platforms/system-calls.js";
import { BUSYBOX_IMAGE, noBusybox, noDocker } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { newSite, skipAll } from "../rig/suites.js";

skipAll(noDocker() ?? noBusybox());

async function doctor(site, flags = [], env = {}) {
  const places = ["--workspace", site.workspace, "--root", site.root, "--state", site.state];
  const { stdout, exitCode } = await postern(["doctor", "--json", "--image", BUSYBOX_IMAGE, ...places, ...flags], {
    env,
  });
  const checks = JSON.parse(stdout);
  return {
    exitCode,
    passed: checks.filter(({ ok }) => ok).map(({ name }) => name),
    failed: checks.filter(({ ok }) => !ok),
  };
}

test("everything holds in a real sandbox, where no AF_VSOCK socket can be created", async () => {
  const { exitCode, passed, failed } = await doctor(await newSite("docker"), ["--limit", "cpus=0.5"]);
  expect([exitCode, failed]).toEqual([0, []]);
  expect(passed).toEqual(expect.arrayContaining(["no AF_VSOCK socket", "no mailbox", "limits.cpus is applied (0.5)"]));
});

test("the AF_VSOCK refusal is the seccomp filter's, whatever the kernel supports", async () => {
  const site = await newSite("docker");
  await site.start();
  const script = `const addon = { exports: {} };
    process.dlopen(addon, "/.postern/native/koffi.node");
    const socket = addon.exports.load(null).func("int socket(long, int, int)");
    [40, 2 ** 32 + 40].map((family) => [socket(family, 1, 0), addon.exports.errno()]).join(" ")`;
  expect((await site.launch(["node", "-p", script])).stdout).toBe("-1,1 -1,1\n");
});

test("a call that is left out looks unknown, one that is forbidden says so, and newer ones are allowed", async () => {
  const site = await newSite("docker");
  await site.start();
  const { EPERM, ENOSYS, EINVAL } = constants.errno;
  const script = errnosOf([CALLS.mount, CALLS.future, CALLS.futex_waitv]);
  expect((await site.launch(["node", "-p", script])).stdout).toBe(`${[EPERM, ENOSYS, EINVAL]}\n`);
});

test("a socket in reach and a limit that is off fail, each with its remedy", async () => {
  const site = await newSite("docker");
  const server = createServer().listen(join(site.workspace, "daemon.sock"));
  onTestFinished(() => server.close());
  // A copy has no sockets.
  expect((await doctor(site)).failed).toEqual([]);
  const config = join(site.dir, "shared.json");
  writeFileSync(config, JSON.stringify({ workTree: "shared" }));
  expect(await doctor(site, ["--limit", "memoryBytes=0", "--config", config])).toMatchObject({
    exitCode: 1,
    failed: [
      { remedy: expect.stringContaining("/work/daemon.sock") },
      { remedy: expect.stringContaining("memoryBytes is 0") },
    ],
  });
});

test("no engine, and the local runner, fail with their remedies", async () => {
  const site = await newSite("docker");
  const none = await doctor(site, [], { DOCKER_HOST: `unix://${site.dir}/none.sock` });
  expect(none).toMatchObject({ exitCode: 1, failed: [{ remedy: expect.stringContaining("start Docker") }] });
  expect((await doctor(site, ["--runner", "local"])).failed[0].remedy).toContain("--runner docker");
});
