import { existsSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { skip, WITHOUT_LINUX } from "../rig/platforms/portable.js";
import { postern } from "../rig/programs.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";
import { dayScript, greeter, NEW_REPOSITORY } from "./a-day.js";

skipAll(skip());

async function newProject() {
  const project = new Project(testCleanup());
  const sh = async (line) => (await execa("sh", ["-c", line], { cwd: project.work })).stdout;
  await sh(NEW_REPOSITORY);
  const cli = (...args) => postern(args, { cwd: project.work, env: project.env, through: WITHOUT_LINUX });
  return { project, sh, cli };
}

test("a run commits, reaches the user's loopback, publishes a port and is undone, with no socket mounted", async () => {
  const { project, sh, cli } = await newProject();
  const address = await greeter(testCleanup());
  const run = project.sh(dayScript(address), ["--snapshot", "--allow", address, "-p", "0:8000"], {
    through: WITHOUT_LINUX,
  });
  await Promise.race([run.printed("listening"), run]);
  const [sandbox, ...others] = await project.containers();
  expect([others, sandbox.Mounts.filter(({ Destination }) => Destination === "/run/memory")]).toEqual([[], []]);
  const [{ name }] = JSON.parse((await cli("ls", "--json")).stdout);
  const port = /localhost:(\d+)/.exec((await cli("port", name)).stdout)[1];
  expect(await (await fetch(`http://127.0.0.1:${port}/stop`)).text()).toBe("served");
  expect(await run).toMatchObject({ exitCode: 0, stdout: "fetched: hello\nrefused: 403\nlistening\n" });
  expect(await sh("git log -1 --format=%s; git status --short")).toBe("inside");
  expect((await cli("undo")).exitCode).toBe(0);
  expect(await sh("git log -1 --format=%s; cat file")).toBe("first\nfirst");
});

test("a named run is listed, entered, copied from and stopped", async () => {
  const { project, cli } = await newProject();
  expect((await cli("run", "-d", "--name", "mac", "--", "sleep", "600")).exitCode).toBe(0);
  testCleanup().add(() => cli("stop", "mac"));
  expect(JSON.parse((await cli("ls", "--json")).stdout)).toMatchObject([{ name: "mac", state: "running" }]);
  await cli("exec", "mac", "--", "sh", "-c", "mkdir -p /tmp/made/deep && echo hi >/tmp/made/deep/note");
  await cli("cp", "mac:/tmp/made", "copy");
  expect(existsSync(join(project.work, "copy/deep/note"))).toBe(true);
  expect((await cli("stop", "mac")).exitCode).toBe(0);
  expect(await project.containers()).toEqual([]);
});

test("doctor passes, and says what it found", async () => {
  const { exitCode, stdout } = await (await newProject()).cli("doctor");
  expect(exitCode, stdout).toBe(0);
  expect(stdout).toMatch(/in a virtual machine\n.*from the image postern-harness\n/);
});
