// What the native runner does that the contract does not say.
import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { docker, importBusybox, noBusybox, noDocker } from "../rig/engines.js";
import { noNative } from "../rig/platforms/native.js";
import { processesWith, uniqueSeconds } from "../rig/processes.js";
import { postern } from "../rig/programs.js";
import { until } from "../rig/scratch.js";
import { newSite, newSiteOrSkip, skipAll, testCleanup } from "../rig/suites.js";

skipAll(noNative() ?? noDocker() ?? noBusybox());

const HOST = ["--image", "host"];
const noEngine = (site) => ({ DOCKER_HOST: `unix://${site.dir}/no-engine.sock` });

/** A command of the CLI on this runner, as the site's user and in its folders. */
function cli(site, [command, ...args], { env, ...options } = {}) {
  const places = ["--workspace", site.workspace, "--root", site.root, "--state", site.state];
  const own = site.env.HOME ? {} : { XDG_STATE_HOME: join(site.dir, "user-state") };
  const variables = { ...own, ...site.env, ...env };
  return postern([command, "--runner", "native", ...places, ...args], {
    ...site.processOptions,
    env: variables,
    ...options,
  });
}

/** Starts a command that stops its guest, which then cannot leave by itself, and sleeps for `seconds`. */
async function stoppedGuest(site) {
  const seconds = uniqueSeconds();
  const n = site.send({ argv: ["sh", "-c", "kill -STOP $PPID; exec sleep $NAP"], env: { NAP: seconds } });
  await until(() => processesWith(seconds).length > 0);
  return { n, seconds };
}

test.for(["native", "native-crun"])(
  "on %s, limits hold and are named, and orphans are reaped",
  async (name, { skip }) => {
    const site = await newSiteOrSkip(name, skip);
    const config = join(site.dir, "doctor.json");
    writeFileSync(config, JSON.stringify(site.config));
    const limits = ["memoryBytes=128MiB", "cpus=0.5"].flatMap((limit) => ["--limit", limit]);
    const doctor = await cli(site, ["doctor", "--config", config, ...HOST, ...limits]);
    expect(doctor).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("limits.cpus is applied (0.5)") });

    await site.start([...HOST, ...limits]);
    const sh = (script) => site.ask({ argv: ["sh", "-c", script] });
    const outOfMemory = { error: "out_of_memory", message: expect.stringContaining("limits.memoryBytes") };
    expect(await sh("exec tail /dev/zero")).toMatchObject({ exit: 137, ...outOfMemory });
    // The guest is then the largest process.
    expect(await sh("echo 0 >/proc/$$/oom_score_adj; exec cat /dev/zero >/tmp/full")).toMatchObject(outOfMemory);
    expect(await sh("kill -9 $PPID; sleep 600")).toMatchObject({ error: "sandbox_lost" });
    const orphan = "orphan=$(sh -c 'sleep 0.1 & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.05; done";
    expect(await sh(orphan)).toMatchObject({ exit: 0 });
    // A command may trace the first process, so that must not hold the guest's stream.
    expect(await sh("cd /proc/1/fd && [ -L 2 ] && [ ! -L 0 ] && [ ! -L 1 ] && [ ! -L 3 ]")).toMatchObject({ exit: 0 });
    expect(await sh("grep -q 'SigIgn:.0*$' /proc/self/status")).toMatchObject({ exit: 0 });
    expect((await sh("cat /sys/fs/cgroup/devices/devices.list")).out).not.toContain("a *:*");
    expect(await sh("grep -qw $(id -g) /proc/sys/net/ipv4/ping_group_range")).toMatchObject({ exit: 0 });
    expect(await site.ask({ argv: ["true"], durable: true })).toMatchObject({
      error: "unsupported",
      message: expect.stringMatching(/durable.*--runner docker/),
    });
  },
);

test.for(["native", "native-host"])(
  "on %s, a sandbox whose guest is stopped ends with a killed watcher",
  async (name) => {
    const site = await newSite(name);
    await site.start(["--warm", "0"]);
    const { seconds } = await stoppedGuest(site);
    await site.watcher.stop("SIGKILL");
    await until(() => processesWith(seconds).length === 0);
    await until(() =>
      ["bundles", "containers"].every((part) => readdirSync(join(site.state, "runc", part)).length === 0),
    );
  },
);

test("a sandbox ends with its runtime, and the next watcher removes one whose guard was killed too", async () => {
  const site = await newSite("native");
  const watcher = await site.start();
  const childOf = (word) => processesWith(site.state).find((pid) => processesWith(word).includes(pid));
  const first = await stoppedGuest(site);
  process.kill(childOf("--preserve-fds"), "SIGKILL");
  expect((await site.answer(first.n)).error).toBe("sandbox_lost");
  expect(processesWith(first.seconds)).toEqual([]);

  const { seconds } = await stoppedGuest(site);
  process.kill(childOf("postern-guard"), "SIGKILL");
  await watcher.stop("SIGKILL");
  await site.start();
  expect(processesWith(seconds)).toEqual([]);
});

test("an ordinary user with no engine is told of limits, and then gets the toolchains on their PATH and no more", async () => {
  const site = await newSite("native-host");
  const { HOME } = site.env;
  mkdirSync(join(HOME, "kit/bin"), { recursive: true });
  writeFileSync(join(HOME, "kit/bin/greet"), "#!/bin/sh\necho hello\n", { mode: 0o755 });
  for (const file of ["kit/credentials", ".netrc"]) writeFileSync(join(HOME, file), "private");
  const env = { PATH: `${HOME}/kit/bin:${process.env.PATH}` };
  const script = `greet; ls -A ${HOME} ${HOME}/kit; ls /etc/shadow ${site.state}; touch ${HOME}/kit/bin/x /usr/bin/x`;

  const limited = await cli(site, ["run", "--", "true"]);
  // Where systemd has no session for this user, as here.
  expect(limited).toMatchObject({
    exitCode: 125,
    stderr: expect.stringMatching(/limits\.memoryBytes.*--limit cpus=0/),
  });
  const { stdout, stderr } = await cli(site, ["run", ...site.flags, "--", "sh", "-c", script], { env });
  expect(stdout).toBe(`hello\n${HOME}:\nkit\n\n${HOME}/kit:\nbin\n`);
  expect(stderr).toContain("no engine answers, so sandboxes get this machine's programs");
  expect(stderr.match(/No such file|Read-only/g)).toEqual(["No such file", "No such file", "Read-only", "Read-only"]);

  // The count is that of a user namespace of the test's own.
  const restrict = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"';
  const through = ["unshare", "--user", "--map-current-user", "--keep-caps", "sh", "-c", restrict, "sh"];
  expect(await cli(site, ["doctor", ...site.flags], { through })).toMatchObject({
    exitCode: 1,
    stdout: expect.stringMatching(/restricts user namespaces.*sysctl user\.max_user_namespaces=/),
  });
});

test("an image is unpacked once, serves with no engine, keeps no other sandbox's mount points, follows a rebuild, and is pruned", async () => {
  const site = await newSite("native");
  const image = `postern-test-unpacked-${uniqueSeconds()}`;
  site.env.XDG_CACHE_HOME = join(site.dir, "cache");
  const config = join(site.dir, "mounts.json");
  writeFileSync(config, JSON.stringify({ mounts: [{ source: config, target: "/bin/extra" }] }));
  const run = (env, flags = []) =>
    cli(site, ["run", "--image", image, ...flags, "--", "sh", "-c", "echo $EDITION; ls /bin/extra"], { env });

  expect((await run(noEngine(site))).stderr).toMatch(/has to be unpacked once.*--image host/);
  await importBusybox({}, image, ["ENV EDITION=first"]);
  testCleanup().add(() => docker(["rmi", image]));
  expect(await run({}, ["--config", config])).toMatchObject({
    stdout: "first\n/bin/extra\n",
    stderr: expect.stringContaining("unpacking image"),
  });
  await importBusybox({}, image, ["ENV EDITION=second"]);
  expect((await run(noEngine(site))).stdout).toBe("first\n");
  expect((await run({})).stdout).toBe("second\n");

  await site.start(["--image", image, "--warm", "1"]);
  const hasEdition = async (name) => (await site.ask({ argv: ["env"], inherit: true })).out.includes(`EDITION=${name}`);
  expect(await hasEdition("second")).toBe(true);
  await importBusybox({}, image, ["ENV EDITION=third"]);
  await until(() => hasEdition("third"));

  site.send({ argv: ["sh", "-c", "echo up; sleep 600"] }, 900);
  await site.printed(900, "up");
  // With no engine, so that it never sees the images of whoever runs the tests.
  const env = { ...site.env, ...noEngine(site), XDG_STATE_HOME: join(site.dir, "no-state") };
  const prune = async () => (await postern(["prune", "--older-than", "0"], { env })).stdout;
  const first = await prune();
  expect(first).toContain("an earlier image (unpacked)");
  expect(first).not.toContain(image);
  await site.watcher.stop();
  expect(await prune()).toContain(`${image} (unpacked)`);
  expect(readdirSync(join(site.env.XDG_CACHE_HOME, "postern")).filter((name) => name.startsWith("root-"))).toEqual([]);
});

test("what a runner cannot give is refused by name", async () => {
  const site = await newSite("native");
  const config = join(site.dir, "refused.json");
  async function refusal(settings, flags = HOST) {
    writeFileSync(config, JSON.stringify(settings));
    return (await cli(site, ["run", "--config", config, ...flags, "--", "true"])).stderr;
  }
  expect(await refusal({ guestImage: "node" })).toMatch(/guestImage needs an engine/);
  const target = "/usr/bin/postern-test-absent";
  expect(await refusal({ mounts: [{ source: config, target }] })).toMatch(/absent" has no place.*read-only/);
  expect(existsSync(target)).toBe(false);
  expect(await refusal({}, [...HOST, "--runner", "docker"])).toMatch(/image host is .*--runner native/);
});
