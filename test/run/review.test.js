import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { NODE_IMAGE, noDocker } from "../rig/engines.js";
import { CLI, postern } from "../rig/programs.js";
import { until } from "../rig/scratch.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";
import { openTerminal } from "../rig/terminal.js";
import { KEY, Project } from "./project.js";

const IDENTITY = "git config user.name A; git config user.email a@example.test";

async function newProject(setUp = "true") {
  const project = new Project(testCleanup());
  const host = async (script) => (await execa("sh", ["-ec", script], { cwd: project.work })).stdout;
  await host(setUp);
  return { project, host, cli: (...args) => postern(args, { cwd: project.work, env: project.env }) };
}

describe("review and undo", () => {
  skipAll(noDocker());

  test("a run's files and commits are named, shown, undone and redone", async () => {
    const { project, host, cli } = await newProject(`
      git init -qb main; ${IDENTITY}; echo local.db >.gitignore; echo one | tee a >b; git add .; git commit -qm First
      echo data >local.db; chmod 600 local.db`);
    const script = "rm local.db; echo two | tee a b >Makefile; git add .; git commit -qm Second; exit 3";
    const ran = await project.sh(script, ["--snapshot"]);
    expect(ran.exitCode).toBe(3);
    expect(ran.stderr).toMatch(
      /1 added: Makefile\n.*2 changed: a, b\n.*1 deleted: local.db\n.*1 commit on main: "Second"/,
    );
    expect((await cli("diff", "a")).stdout).toBe("diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,1 +1,1 @@\n-one\n+two\n");

    await host("echo mine >b");
    expect(await cli("undo")).toMatchObject({
      exitCode: 1,
      stderr: "postern: left b alone: it was changed again since\n",
    });
    expect(await host("git log --format=%s; git status --short; cat local.db")).toBe("First\n M b\ndata");
    expect(statSync(join(project.work, "local.db")).mode & 0o777).toBe(0o600);
    await cli("undo", "--redo");
    expect(await host("git log --format=%s; git status --short; ls -A | grep local || true")).toBe(
      "Second\nFirst\n M b",
    );
  });

  test("undo takes a --branch run back in its checkout, and leaves the user's tree alone", async () => {
    const { project, host, cli } = await newProject(
      `git init -qb main; ${IDENTITY}; echo one >a; git add .; git commit -qm First; echo mine >a`,
    );
    const script = "echo two | tee a >b; git add .; git commit -qm Second; touch draft";
    expect((await project.sh(script, ["--snapshot", "--branch", "fix"])).stderr).toContain('1 commit on fix: "Second"');
    expect(await cli("undo", "--run", "fix")).toMatchObject({ exitCode: 0, stderr: "" });
    expect(await host("git log --format=%s fix; cat a")).toBe("First\nmine");
    const next = await project.sh("git log --format=%s; git status --short; ls; cat a", ["--branch", "fix"]);
    expect(next).toMatchObject({ stdout: "First\na\none\n", stderr: "" });
  });

  test("the next sandbox sees the repository as undo left it", async () => {
    const { project, cli } = await newProject(`git init -qb main; ${IDENTITY}; git commit -q --allow-empty -m First`);
    await project.sh("git switch -qc fix; touch a; git add a; git commit -qm Second", ["--snapshot"]);
    await cli("undo");
    const next = await project.sh("git log --format=%s; git status --short; git branch");
    expect(next).toMatchObject({ stdout: "First\n* main\n", stderr: "" });
  });

  test.for([[[]], [["--branch", "fix"]]])(
    "a killed run with %j is recorded, without the edits that come after it",
    async ([flags]) => {
      // One file stays, since a copy that is found with none of its files deletes nothing at home.
      const { project, host, cli } = await newProject(
        `git init -qb main; ${IDENTITY}; echo data >a; touch kept; git add .; git commit -qm First`,
      );
      const running = project.sh("git rm -q a; git commit -qm Second; touch draft; echo started; sleep 600", flags);
      await running.printed("started");
      running.kill("SIGKILL");
      await until(() => project.leftovers().length === 0);
      await host("touch mine");
      expect((await cli("diff", "--list")).stdout).toMatch(/^RUN.*\n.* killed +sh\n$/);
      expect((await cli("undo")).stdout).toMatch(/undid 2 changes: a, draft\n.* is back at/);
      expect(await host("ls; cat a")).toBe("a\nkept\nmine\ndata");
      expect((await project.sh("git log --format=%s; git status -s -- a draft", flags)).stdout).toBe("First\n");
    },
  );

  test("an agent's run ends with its changes unasked, and with --no-snapshot is not taken for the one before", async () => {
    const { project, cli } = await newProject();
    project.write("bin/claude", "#!/bin/sh\necho edit >>notes\n");
    const flags = ["--agent", "claude", "--image", NODE_IMAGE, "-e", "PATH=/work/bin:/usr/bin:/bin"];
    const agent = async (...more) =>
      (await project.run([...flags, ...more], { env: { ANTHROPIC_API_KEY: KEY } })).stderr;
    expect(await agent()).toContain("1 added: notes");
    expect((await cli("log", "last", "--summary")).stdout).toContain("1 added: notes");
    expect(await agent("--no-snapshot")).not.toContain("notes");
    expect((await cli("diff", "--list")).stdout).toMatch(/^RUN.*\n\w+ .* ended +claude\n$/);
    expect(await cli("undo")).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("kept no record") });
  });

  test("on the local runner nothing is stored, and --snapshot is refused before the command runs", async () => {
    const { project, cli } = await newProject();
    const ran = await project.sh("touch file", ["--snapshot", "--runner", "local"]);
    expect(ran).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("needs a private copy") });
    expect(readdirSync(project.work)).toEqual([]);
    await project.sh("touch file", ["--runner", "local"]);
    expect(existsSync(join(project.state, "postern/snapshots"))).toBe(false);
    expect(await cli("undo")).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("no run is recorded") });
  });

  test("at a terminal, a run's end shows a held commit with its file, and applies it only on a yes", async () => {
    const { project, host } = await newProject(`git init -qb main; ${IDENTITY}; git commit -q --allow-empty -m First`);
    const options = { cwd: project.work, env: project.env, cols: 200 };
    const start = (script) =>
      openTerminal(testCleanup(), [process.execPath, CLI, "run", "--", "sh", "-c", script], options);
    const declined = start("echo planted >.envrc; git add .; git commit -qm Second");
    await declined.shows("bring the held changes home?");
    declined.type("d\r");
    await declined.shows(/\+planted[\s\S]*the branch main is held[\s\S]*changes home\?/);
    declined.type("\r");
    expect([await declined.ended, await host("git log --format=%s; ls -A")]).toEqual([0, "First\n.git"]);

    const accepted = start("echo more >.mcp.json; git add .; git commit -qm Third");
    await accepted.shows("bring the held changes home?");
    accepted.type("y\r");
    expect([await accepted.ended, await host("git log --format=%s; git status -s")]).toEqual([
      0,
      "Third\nSecond\nFirst",
    ]);
  });

  test("a glob hides what appears later, and moving its folder neither shows nor moves it", async () => {
    const site = await newSite("docker");
    await site.start(["--hide", "*/.env*"]);
    await site.launch(["true"]);
    await execa("sh", ["-ec", "mkdir api; echo secret >api/.env.local"], { cwd: site.workspace });
    await site.sh("mkdir deep; mv api deep/api; mv api/.env.local plain");
    expect((await site.sh("grep -r secret .; find . -name '.env*'")).stdout).toBe("");
    expect(readFileSync(join(site.workspace, "api/.env.local"), "utf8")).toBe("secret\n");
  });
});
