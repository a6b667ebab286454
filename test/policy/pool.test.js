import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { docker, importBusybox, noBusybox, noDocker } from "../rig/engines.js";
import { until } from "../rig/scratch.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";

skipAll(noDocker() ?? noBusybox());

/** Waits until exactly this many containers exist and all of them run. */
const spares = (site, count) =>
  until(async () => {
    const running = await docker(["ps", "--quiet", "--filter", `label=postern.owner=${site.label()}`]);
    const ids = await site.containers();
    return ids.length === count && running.split("\n").filter(Boolean).length === count && ids;
  }, `${count} spares`);

test("a spare serves one request and is replaced, and none is left at exit", async () => {
  const site = await newSite("docker");
  await site.start(["--warm", "1"]);
  const [spare] = await spares(site, 1);
  const n = site.send({ argv: ["sh", "-c", "touch /tmp/trace; echo up; cat"], stdin: true });
  await site.printed(n, "up");
  expect(await docker(["exec", spare, "ls", "/tmp"])).toBe("trace");
  site.control(n, { action: "eof", bytes: 0 });
  expect((await site.sh("ls -A /tmp")).stdout).toBe("");
  await expect.poll(() => site.containers()).not.toContain(spare);
  await site.watcher.stop();
  expect(await site.containers()).toEqual([]);
});

test("spares are bounded in total, and retired when idle", async () => {
  const site = await newSite("docker");
  await site.start([], { warm: 2, warmTotal: 3, warmIdleMs: 15_000 });
  for (const home of ["a", "b", "c"])
    expect((await site.sh(`touch ~/${home}; ls ~`, ["--home", home])).stdout).toBe(`${home}\n`);
  await spares(site, 3);
  await spares(site, 0);
});

test.for(["kill", "pause"])("a spare that got a %s is never handed a request", async (verb) => {
  const site = await newSite("docker");
  await site.start();
  await site.launch(["true"]);
  const ids = await spares(site, 2);
  // Until a spare has greeted the watcher it counts as starting, and is given longer to answer.
  await until(async () => (await docker(["top", ids[0]])).includes("guest"));
  const { beat } = site.host();
  await until(() => site.host().beat > beat + 1);
  await docker([verb, ...ids]);
  expect(await site.ask({ argv: ["echo", "fine"] })).toMatchObject({ exit: 0, out: "fine\n" });
});

test("a spare that cannot leave by itself is killed at exit", async () => {
  const site = await newSite("docker");
  await site.start();
  await docker(["pause", ...(await spares(site, 2))]);
  await site.watcher.stop();
  expect(await site.containers()).toEqual([]);
});

test("spares go when their image changes", async () => {
  const image = `postern-test-changing-${process.pid}`;
  const build = async (edition) => {
    await importBusybox({}, image, [`ENV EDITION=${edition}`]);
    const id = await docker(["inspect", "--format", "{{.Id}}", image]);
    testCleanup().add(() => docker(["rmi", "--force", id], {}, { reject: false }));
  };
  await build("first");
  const site = await newSite("docker");
  await site.start(["--image", image]);
  await spares(site, 2);
  await build("second");
  expect((await site.sh("echo $EDITION")).stdout).toBe("second\n");
  await site.watcher.stop();
});

test("spares stay when another image changes", async () => {
  const site = await newSite("docker");
  await site.start();
  const ids = await spares(site, 2);
  const other = `postern-test-other-${process.pid}`;
  await importBusybox({}, other, ["ENV EDITION=other"]);
  await docker(["rmi", other]);
  const { beat } = site.host();
  await until(() => site.host().beat > beat + 2);
  expect((await site.containers()).sort()).toEqual(ids.sort());
});

test("a spare whose home was deleted is not used", async () => {
  const site = await newSite("docker");
  await site.start();
  await spares(site, 2);
  rmSync(join(site.root, "state/sandbox/default"), { recursive: true });
  expect((await site.sh("touch ~/fresh")).exitCode).toBe(0);
});
