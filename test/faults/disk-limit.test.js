import { appendFileSync, mkdirSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { BUSYBOX_IMAGE, importBusybox, noBusybox, noPrivateEngine, privateEngine, unless } from "../rig/engines.js";
import { isRoot } from "../rig/scratch.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";

const MiB = 1024 * 1024;
const STOPPED = { exit: 125, error: "disk_limit", message: expect.stringContaining("limits.diskBytes") };
const sh = (script) => ({ argv: ["sh", "-c", script] });
/** The disks here are small, so a writer is slowed to what a large one would see. It ends when the disk is full. */
const endless = (step) => sh(`for i in $(seq 1000); do ${step} || exit; sleep 0.05; done`);
const appendTo = (file) => `head -c ${2 * MiB} /dev/zero >>${file}`;
const freeMiB = (folder) => (statfsSync(folder).bavail * statfsSync(folder).bsize) / MiB;

/** Gives a folder a file system of its own. */
async function ownDisk(folder, options = "size=160m") {
  mkdirSync(folder, { recursive: true });
  await execa("mount", ["-t", "tmpfs", "-o", `mode=755,${options}`, "tmpfs", folder]);
  testCleanup().add(() => execa("umount", ["--lazy", folder]));
  return folder;
}

const noEngine = () => noPrivateEngine("dockerd") ?? noBusybox();

/** An engine has its own view of the mounts, so this one starts after the small disk is there. */
async function start(site, platform, config = {}) {
  if (platform === "docker") {
    Object.assign(site.env, (await privateEngine(testCleanup(), "docker")).env);
    await importBusybox(site.env);
    site.config.image = BUSYBOX_IMAGE;
  }
  const watcher = await site.start(["--concurrency", "2", "--warm", "0"], config);
  testCleanup().add(() => watcher.stop());
}

describe.for(["local", "docker"])("the disk limit on %s", (platform) => {
  skipAll(unless(isRoot, "a small disk needs root") ?? (platform === "docker" ? noEngine() : undefined));

  /** A container's work tree is a copy under the record root. */
  const tree = platform === "local" ? "workspace" : "root";

  test.for([
    ["the work tree", tree, "big"],
    ["its home", "root", "$HOME/big"],
  ])("stops a sandbox that writes to %s without end, and no other", async ([, place, file]) => {
    const site = await newSite(platform);
    const disk = await ownDisk(site[place]);
    await start(site, platform);
    const idle = site.send(sh("echo up; until test -e over; do sleep 0.1; done"));
    await site.printed(idle, "up");
    expect(await site.ask(endless(appendTo(file)))).toMatchObject(STOPPED);
    expect(freeMiB(disk)).toBeGreaterThan(0);
    expect((await site.ask(sh(`rm ${file} && touch over`))).exit).toBe(0);
    expect((await site.answer(idle)).exit).toBe(0);
  });

  test("stops at a size that is set, and with 0 not at all", async () => {
    const site = await newSite(platform);
    const disk = await ownDisk(site[tree]);
    await start(site, platform, { limits: { diskBytes: "10MiB" }, profiles: { free: { limits: { diskBytes: 0 } } } });
    expect((await site.ask(sh(`for i in $(seq 12); do rm -f big; ${appendTo("big")}; done`))).exit).toBe(0);
    const stopped = await site.ask(endless(appendTo("big")));
    expect(stopped).toMatchObject({ ...STOPPED, message: expect.stringContaining(`diskBytes (${10 * MiB})`) });
    expect(freeMiB(disk)).toBeGreaterThan(100);
    const full = await site.ask({ ...endless(appendTo("big")), profile: "free" });
    expect([full.exit, full.error, freeMiB(disk)]).toEqual([1, undefined, 0]);
  });

  test("lets a sandbox work while something else fills the disk, and on a disk that is nearly full", async () => {
    const site = await newSite(platform);
    await ownDisk(join(site.dir, "disk"));
    site.workspace = join(site.dir, "disk/work");
    mkdirSync(site.workspace);
    await start(site, platform, { limits: { diskBytes: "20MiB" } });
    const busy = site.send(sh(`echo up; until test -e over; do echo >>log; ${appendTo("/dev/null")}; done`));
    await site.printed(busy, "up");
    for (; freeMiB(site.workspace) > 8; await sleep(20))
      appendFileSync(join(site.dir, "disk/other"), Buffer.alloc(2 * MiB));
    writeFileSync(join(site.workspace, "over"), "");
    expect((await site.answer(busy)).exit).toBe(0);
    expect((await site.ask(sh(`${appendTo("a")}; ${appendTo("b")}; ${appendTo("c")}; sleep 0.3`))).exit).toBe(0);
  });
});

describe("the disk limit in a container", () => {
  skipAll(unless(isRoot, "a small disk needs root") ?? noEngine());

  test("covers a writable mount", async () => {
    const site = await newSite("docker");
    const source = await ownDisk(join(site.dir, "data"));
    await start(site, "docker", { mounts: [{ source, target: "/data", readOnly: false }] });
    expect(await site.ask(endless(appendTo("/data/big")))).toMatchObject(STOPPED);
    expect(freeMiB(source)).toBeGreaterThan(0);
  });

  test("covers the user's own disk, when the copy is on another", async () => {
    const site = await newSite("docker");
    const disk = await ownDisk(site.workspace);
    await start(site, "docker");
    // Zeros would come home as holes.
    const stopped = await site.ask(endless(`head -c ${2 * MiB} /dev/urandom >part-$i`));
    expect(stopped).toMatchObject({ ...STOPPED, message: expect.stringContaining(disk) });
    expect(freeMiB(disk)).toBeGreaterThan(0);
  });

  test("covers the private git folder", async () => {
    const site = await newSite("docker");
    await execa("git", ["init", "--quiet", site.workspace]);
    const disk = await ownDisk(join(site.root, "git"));
    await start(site, "docker");
    expect(await site.ask(endless(appendTo(".git/big")))).toMatchObject(STOPPED);
    expect(freeMiB(disk)).toBeGreaterThan(0);
  });

  test("counts empty files, which use up the inodes", async () => {
    const site = await newSite("docker");
    const disk = await ownDisk(site.workspace, "size=2g,nr_inodes=4000");
    await start(site, "docker");
    expect(await site.ask(endless("touch $(seq $((i * 40)) $((i * 40 + 39)))"))).toMatchObject(STOPPED);
    expect(statfsSync(disk).ffree).toBeGreaterThan(0);
  });
});
