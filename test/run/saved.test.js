import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { Project } from "./project.js";

function newProject() {
  const project = new Project(testCleanup());
  project.env.XDG_CONFIG_HOME = join(project.dir, "config");
  const folder = join(project.dir, "config/postern/projects");
  const cli = (args, env) => postern(args, { cwd: project.work, env: { ...project.env, ...env } });
  const file = () => join(folder, readdirSync(folder)[0]);
  const saved = () => (existsSync(folder) && readdirSync(folder)[0] ? JSON.parse(readFileSync(file())).run : undefined);
  return Object.assign(project, { cli, file, saved });
}

describe("saved settings", () => {
  test("are kept in a private, versioned file outside the work tree, and can be unset one by one", async () => {
    const project = newProject();
    await project.run(["--save", "-p", "8080:3000", "-e", "CI=1", "--allow", "a.test", "--name", "once"]);
    await project.cli(["allow", "--save", "b.test"]);
    const run = { allow: ["a.test", "b.test"], publish: ["8080:3000"], env: ["CI=1"] };
    expect(JSON.parse(readFileSync(project.file()))).toEqual({ version: 1, project: project.work, run });
    expect(statSync(project.file()).mode & 0o777).toBe(0o600);
    expect(readdirSync(project.work)).toEqual([]);
    await project.cli(["allow", "--save", "--remove", "A.test"]);
    await project.cli(["config", "unset", "publish", "3000"]);
    await project.cli(["config", "unset", "env.CI"]);
    expect(project.saved()).toEqual({ allow: ["b.test"] });
    expect((await project.cli(["config", "unset", "image"])).stderr).toContain('"image" is not saved');
  });

  test("are shown with their sources, between the config and the variables, and with no secret", async () => {
    const project = newProject();
    await project.run(["--save", "--image", "saved", "--limit", "cpus=1", "--hide", "b"]);
    const config = { limits: { cpus: 2, processes: 99 }, hide: ["a"], env: { DB_PASSWORD: "word" } };
    writeFileSync(join(project.dir, "config/postern/config.json"), JSON.stringify(config));
    const { settings } = JSON.parse((await project.cli(["config", "--json"], { POSTERN_IMAGE: "other" })).stdout);
    expect(settings.map(Object.values).filter(([, , source]) => source !== "default")).toEqual([
      ["env.DB_PASSWORD", "(hidden)", "config"],
      ["hide", "a", "config"],
      ["hide", "b", "saved"],
      ["image", "other", "POSTERN_IMAGE"],
      ["limits.cpus", 1, "saved"],
      ["limits.processes", 99, "config"],
    ]);
  });

  test.each([
    [["run", "--save", "-e", "API_KEY=word", "--", "true"], "save a bare -e API_KEY"],
    [["run", "--save", "--upstream-proxy", "http://user:word@127.0.0.1:9"], "set HTTPS_PROXY instead"],
    [["run", "--save", "--ca", "ca.pem"], "is in the project"],
    [["run", "--save", "--limit", "cpus=many", "--", "true"], "limits.cpus"],
    [["run", "--save", "--profile", "none"], 'profile "none"'],
    [["run", "--save", "-p", "99999"], "from 1 to 65535"],
    [["allow", "--save", "@none"], "there is no set"],
  ])("%j is refused, and saves nothing", async (args, cause) => {
    const project = newProject();
    expect(await project.cli(args)).toMatchObject({ exitCode: 125, stderr: expect.stringContaining(cause) });
    expect(project.saved()).toBeUndefined();
  });

  test.each([
    ['{"version": "1", "run": {}}', "must be the number 1, without quotes"],
    ['{"version": 2, "other": {}}', "for a newer Postern"],
    ['{"run": {"allow": [a.test]}}', "put text in double quotes"],
  ])("the file %s stops a run with its cause, and can be forgotten", async (text, cause) => {
    const project = newProject();
    await project.cli(["allow", "--save", "a.test"]);
    writeFileSync(project.file(), text);
    expect(await project.run(["--", "true"])).toMatchObject({ exitCode: 125, stderr: expect.stringContaining(cause) });
    await project.cli(["config", "unset", "--all"]);
    expect(project.saved()).toBeUndefined();
  });
});

describe("a run with saved settings", () => {
  skipAll(noDocker());

  test("does the same with no flags, in a subfolder too, and is not stopped by a saved port in use", async () => {
    const project = newProject();
    await execa("git", ["init", "-q"], { cwd: project.work });
    project.write("web/.env", "private");
    const taken = createServer().listen(0, "127.0.0.1");
    await once(taken, "listening");
    testCleanup().add(() => taken.close());
    await project.run(["--save", "-p", `${taken.address().port}:3000`]);
    const script = "echo $MODE $(cat .env web/.env 2>/dev/null)";
    expect((await project.sh(script, ["--save", "-e", "MODE=dev", "--hide", "web/.env"])).stdout).toBe("dev\n");
    const again = await project.run([], { cwd: join(project.work, "web") });
    expect(again).toMatchObject({ exitCode: 0, stdout: "dev\n" });
    const [, moved, since] = /port 3000 is published at localhost:(\d+), since port (\d+) .* in use/.exec(again.stderr);
    expect([moved === since, Number(since)]).toEqual([false, taken.address().port]);
    expect((await project.sh(script, ["--no-saved"])).stdout).toBe("private\n");
  });

  test("hides a glob less its exception, says what matches nothing, and a watcher then hides the same", async () => {
    const project = newProject();
    for (const name of [".env", ".env.example"]) project.write(name, `in ${name}`);
    const cat = ["--", "sh", "-c", "cat .env*"];
    const ran = await project.run(["--save", "--hide", ".env*", "--hide", "!.env.example", "--hide", "typo", ...cat]);
    expect(ran).toMatchObject({ stdout: "in .env.example", stderr: expect.stringContaining('"typo" matches nothing') });
    const mailbox = ["--mailbox", join(project.dir, "mailbox")];
    const watcher = project.cli(["watch", ...mailbox, "--workspace", ".", "--warm", "0"]);
    expect((await project.cli(["launch", ...mailbox, "--done", ...cat])).stdout).toBe("in .env.example");
    expect((await watcher).exitCode).toBe(0);
  });

  test("cannot write them from a work tree that holds the user's config folder", async () => {
    const project = newProject();
    const env = { XDG_CONFIG_HOME: project.work };
    const saved = dirname(project.write("postern/projects/other.json", "{}"));
    const script = "ls postern; mv postern moved; mkdir -p postern/projects; echo {} >postern/projects/x.json";
    expect(await project.sh(script, [], { env })).toMatchObject({
      stdout: "",
      stderr: expect.stringContaining("held"),
    });
    expect(readdirSync(saved)).toEqual(["other.json"]);
  });
});
