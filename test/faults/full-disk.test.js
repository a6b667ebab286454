import { createHash, randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { Launcher } from "../../packages/client/src/launcher.ts";
import { unless } from "../rig/engines.js";
import { uniqueSeconds } from "../rig/processes.js";
import { isRoot, until } from "../rig/scratch.js";
import { connectTo, gone, sleeping } from "../rig/sdk.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";

describe("a mailbox on a small disk", () => {
  skipAll(unless(isRoot, "mounting a small disk needs root"));
  const input = Buffer.concat(Array(100).fill(randomBytes(1_000_003)));

  async function onDiskOf(size) {
    const site = await newSite();
    await execa("mount", ["-t", "tmpfs", "-o", `size=${size}`, "tmpfs", site.mailbox]);
    testCleanup().add(() => execa("umount", ["--lazy", site.mailbox]));
    await site.start();
    return site;
  }

  test("streams input that is larger than itself", async () => {
    const site = await onDiskOf("32m");
    const stdout = `${createHash("sha256").update(input).digest("hex")}  -\n`;
    expect(await site.launch(["sha256sum"], { input })).toMatchObject({ exitCode: 0, stdout });
  });

  test("ends the run with that reason when the disk is too small even for that, and the next is served", async () => {
    const site = await onDiskOf("4m");
    const failed = await site.launch(["wc", "-c"], { input });
    expect(failed).toMatchObject({ exitCode: 125, stdout: "", stderr: expect.stringContaining("free some space") });
    expect((await site.launch(["cat"], { input: "next" })).stdout).toBe("next");
  });

  test("ends the run too when the disk is still full as the launcher gives up", async () => {
    const site = await onDiskOf("4m");
    const launch = site.launch(["wc", "-c"], { stdin: "pipe" });
    launch.stdin.write("first");
    await until(() => existsSync(site.path("req-0.in")));
    // As the watcher does during a read, this keeps the file's blocks in use.
    const reader = await open(site.path("req-0.in"));
    launch.stdin.end(input);
    await until(() => !existsSync(site.path("req-0.in")));
    await until(() => readFileSync(`/proc/${launch.pid}/stat`, "utf8").includes(") S "));
    await reader.close();
    expect(await launch).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("free some space") });
  });

  test("ends a `postern run` too, which has no lease, once the disk has room again", async () => {
    const project = new Project(testCleanup());
    mkdirSync(project.state);
    await execa("mount", ["-t", "tmpfs", "-o", "size=8m", "tmpfs", project.state]);
    testCleanup().add(() => execa("umount", ["--lazy", project.state]));
    const run = project.sh("echo up; wc -c", ["--runner", "local"], { stdin: "pipe", env: { NODE_DEBUG: "postern" } });
    let log = "";
    run.stderr.on("data", (chunk) => {
      log += chunk;
    });
    await run.printed("up");
    const filler = join(project.state, "filler");
    expect(() => writeFileSync(filler, input)).toThrow("ENOSPC");
    run.stdin.write("a line\n");
    await until(() => log.includes("sending a control"));
    rmSync(filler);
    expect(await run).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("free some space") });
  });

  /** Returns the way to make room again. */
  function fill(site) {
    expect(() => writeFileSync(site.path("filler"), input)).toThrow("ENOSPC");
    return () => rmSync(site.path("filler"));
  }

  test.for(["an abort", "a close"])("takes %s of the SDK's that it had no room for, within the lease", async (stop) => {
    const site = await onDiskOf("4m");
    const postern = await connectTo(site, { leaseMs: 3_600_000 });
    const [seconds, stopper] = [uniqueSeconds(), new AbortController()];
    const running = postern.run(["sleep", seconds], { signal: stopper.signal }).catch((error) => error);
    await sleeping(seconds);
    const makeRoom = fill(site);
    await (stop === "an abort" ? stopper.abort() : postern.close());
    expect(readFileSync(site.path("req-0.ctl"), "utf8")).toBe("");
    makeRoom();
    expect(await running).toMatchObject({ code: "aborted" });
    await gone(seconds);
  });

  test("gets the rest of a control whose start was all that it had room for", async () => {
    const site = await onDiskOf("4m");
    const launcher = await Launcher.open(site.mailbox);
    testCleanup().add(() => launcher.close());
    const seconds = uniqueSeconds();
    const exchange = await launcher.submit({ argv: ["sleep", seconds] });
    await sleeping(seconds);
    const renewalsInABlock = Math.floor(statfsSync(site.mailbox).bsize / '{"action":"renew"}\n'.length);
    for (let sent = 0; sent < renewalsInABlock; sent++) exchange.control({ action: "renew" });
    const makeRoom = fill(site);
    exchange.control({ action: "abort" });
    expect(readFileSync(site.path("req-0.ctl"), "utf8")).not.toMatch(/\n$/);
    makeRoom();
    expect(await exchange.finish()).toMatchObject({ error: "aborted" });
  });

  test("never gets a signal that it refused, and leaves nothing open for a request that it refused", async () => {
    const site = await onDiskOf("4m");
    const launcher = await Launcher.open(site.mailbox);
    testCleanup().add(() => launcher.close());
    const exchange = await launcher.submit({ argv: ["sleep", uniqueSeconds()], progress: true });
    await exchange.started();
    const makeRoom = fill(site);
    expect(() => exchange.control({ action: "signal", signal: "SIGINT" })).toThrow("free some space");
    const descriptors = readdirSync("/proc/self/fd").length;
    const refused = launcher.submit({ argv: ["cat"], stdin: true }, Buffer.from("x"));
    await expect(refused).rejects.toThrow("free some space");
    expect(readdirSync("/proc/self/fd").length).toBeLessThanOrEqual(descriptors);
    makeRoom();
    exchange.control({ action: "abort" });
    expect(readFileSync(site.path("req-0.ctl"), "utf8")).toBe('{"action":"abort"}\n');
  });

  test("fails a kill that cannot wait for its command's end", async () => {
    const site = await onDiskOf("4m");
    const box = await (await connectTo(site, { leaseMs: 3_600_000 })).open();
    const seconds = uniqueSeconds();
    const command = await box.commands.spawn(["sleep", seconds], { onEvent() {} });
    const makeRoom = fill(site);
    const failure = await command.kill().catch((error) => error);
    makeRoom();
    expect(failure?.message).toContain("free some space");
    await gone(seconds);
  });
});
