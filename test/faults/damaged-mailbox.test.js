import { createHash, randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { unless } from "../rig/engines.js";
import { isRoot, until } from "../rig/scratch.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";

test.for([
  ["garbage", () => "\0\0garbage"],
  ["empty", () => ""],
  ["garbage after its first line", (text) => `${text.split("\n")[0]}\n5\n{"claim":null}\n`],
])("a claims file that is %s is set aside, and nothing runs twice", async ([, damage]) => {
  const site = await newSite();
  const flags = ["--keep", "--concurrency", "1"];
  await site.start(flags);
  const ended = await site.ask({ argv: ["sh", "-c", "echo ended >>tally"] });
  const running = site.send({ argv: ["sh", "-c", "echo running >>tally; echo up; exec sleep 600"] });
  await site.printed(running, "up");
  const waiting = site.send({ argv: ["sh", "-c", "echo waiting >>tally"] });
  await until(() => site.host().next > waiting);
  const { session } = site.host();
  await site.watcher.stop("SIGKILL");
  writeFileSync(site.claimsFile(), damage(readFileSync(site.claimsFile(), "utf8")));
  await site.start(flags);
  expect(await site.answer(running)).toMatchObject({ exit: 125, error: "interrupted", out: "up\n" });
  expect((await site.answer(waiting)).exit).toBe(0);
  expect(await site.answer(ended.n)).toEqual(ended);
  expect((await site.sh("echo next")).stdout).toBe("next\n");
  expect(readFileSync(join(site.workspace, "tally"), "utf8")).toBe("ended\nrunning\nwaiting\n");
  expect(site.host().session).toBe(session);
  expect(readdirSync(dirname(site.claimsFile())).filter((name) => name.includes(".damaged-"))).toHaveLength(1);
  expect(site.watcher.log).toContain("the claims file was damaged");
});

describe("input that is larger than the mailbox's disk", () => {
  skipAll(unless(isRoot, "mounting a small disk needs root"));
  const input = Buffer.concat(Array(100).fill(randomBytes(1_000_003)));

  async function onDiskOf(size) {
    const site = await newSite();
    await execa("mount", ["-t", "tmpfs", "-o", `size=${size}`, "tmpfs", site.mailbox]);
    testCleanup().add(() => execa("umount", ["--lazy", site.mailbox]));
    await site.start();
    return site;
  }

  test("streams through", async () => {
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
    await until(() => log.includes("sending an abort again"));
    rmSync(filler);
    expect(await run).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("free some space") });
  });
});
