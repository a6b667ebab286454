import { chownSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { docker, NODE_IMAGE, noDocker } from "../rig/engines.js";
import { processesWith, uniqueSeconds } from "../rig/processes.js";
import { CLI } from "../rig/programs.js";
import { isRoot } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { openTerminal } from "../rig/terminal.js";
import { filesHolding, KEY, Project } from "./project.js";

const newProject = () => new Project(testCleanup());
const PROXIED = ["--allow", "site.test"];
const sleeper = (seconds) => `echo started; exec sleep ${seconds}`;

async function expectNothingLeft(project) {
  expect(await project.containers()).toEqual([]);
  expect(project.leftovers()).toEqual([]);
}

describe("postern run", () => {
  skipAll(noDocker());

  test("works in a pipeline on the current folder, exits with the command's code and leaves nothing", async () => {
    const project = newProject();
    const ran = await project.sh("cat; echo warning >&2; echo made >file; exit 7", [], { input: "piped" });
    expect(ran).toMatchObject({ exitCode: 7, stdout: "piped", stderr: "warning\n" });
    expect(project.read("file")).toBe("made\n");
    await expectNothingLeft(project);
  });

  test("keeps a home for each work tree", async () => {
    const project = newProject();
    project.write("../other/file", "");
    const count = async (...flags) => (await project.sh("echo >>~/runs; wc -l <~/runs", flags)).stdout;
    expect([await count(), await count(), await count("--workspace", "../other")]).toEqual(["1\n", "2\n", "1\n"]);
  });

  test("takes launch flags and policy flags", async () => {
    const project = newProject();
    project.write("sub/secret", "hidden");
    const flags = ["-e", "A=b", "-w", "sub", "--hide", "sub/secret", "--timeout", "3"];
    const ran = await project.sh('echo "$A $PWD [$(cat secret)]"; sleep 600', flags);
    expect(ran).toMatchObject({ exitCode: 124, stdout: "b /work/sub []\n" });
    await expectNothingLeft(project);
  });

  test("uses the profile that it is given, and fetches no other's image", async () => {
    const project = newProject();
    const profiles = { wanted: { env: { A: "wanted" } }, other: { image: "not a name" } };
    const config = project.write("../config.json", JSON.stringify({ profiles }));
    expect((await project.sh("echo $A", ["--config", config, "--profile", "wanted"])).stdout).toBe("wanted\n");
  });

  test.for([
    [["--home", "../outside"], "home"],
    [["--profile", "unknown"], 'profile "unknown"'],
    [["-w", ""], "cwd"],
  ])("leaves no container when the watcher refuses %j", async ([flags, cause]) => {
    const project = newProject();
    const ran = await project.run([...PROXIED, ...flags, "true"]);
    expect(ran).toMatchObject({ exitCode: 125, stderr: expect.stringContaining(cause) });
    await expectNothingLeft(project);
  });

  test("writes as the work tree's owner, and can commit there", async ({ skip }) => {
    skip(!isRoot, "only root can give a folder away");
    const project = newProject();
    chownSync(project.work, 4321, 4321);
    const ran = await project.sh("git init -q && git commit -q --allow-empty -m first", PROXIED);
    expect(ran.exitCode, ran.stderr).toBe(0);
    expect(statSync(join(project.work, ".git/HEAD")).uid).toBe(4321);
  });

  test("is interactive at a terminal, unless told otherwise", async () => {
    const cleanup = testCleanup();
    const { work: cwd, env } = new Project(cleanup);
    const shell = openTerminal(cleanup, [process.execPath, CLI, "run", "--", "sh"], { cwd, env });
    await shell.shows(/[#$] ?$/m);
    shell.type("stty size; exit 5\r");
    await shell.shows("28 100");
    expect(await shell.ended).toBe(5);
    const captured = openTerminal(cleanup, [process.execPath, CLI, "run", "-T", "--", "test", "-t", "1"], { cwd, env });
    expect(await captured.ended).toBe(1);
  });

  test("leaves nothing after Ctrl-C", async () => {
    const project = newProject();
    const seconds = uniqueSeconds();
    const running = project.sh(`setsid sleep ${seconds} & ${sleeper(seconds)}`, PROXIED);
    await running.printed("started");
    running.kill("SIGINT");
    expect((await running).exitCode).toBe(130);
    expect(processesWith(seconds)).toEqual([]);
    await expectNothingLeft(project);
  });

  test("leaves nothing after Ctrl-C during its start", async () => {
    const project = newProject();
    const running = project.sh("sleep 600", PROXIED);
    await expect.poll(() => project.leftovers().length, { interval: 2 }).toBeGreaterThan(0);
    running.kill("SIGINT");
    expect([125, 130]).toContain((await running).exitCode);
    await expectNothingLeft(project);
  });

  test("leaves nothing after SIGKILL, not even a container that had only been created", async () => {
    const project = newProject();
    const seconds = uniqueSeconds();
    const killed = project.sh(sleeper(seconds), PROXIED);
    await killed.printed("started");
    const containers = await project.containers();
    expect(containers).toHaveLength(1);
    const label = `postern.owner=${containers[0].Config.Labels["postern.owner"]}`;
    await docker(["create", "--label", label, "--volume", `${project.work}:/work`, NODE_IMAGE, "true"]);
    killed.kill("SIGKILL");
    await expect.poll(() => project.leftovers()).toEqual([]);
    expect(processesWith(seconds)).toEqual([]);
    expect(await filesHolding('"error":"interrupted"', project.state)).toHaveLength(1);
    await expectNothingLeft(project);
  });

  test("cleans up after a run that died with its clean-up process, without touching a live one", async () => {
    const project = newProject();
    const killed = project.sh(sleeper(uniqueSeconds()));
    await killed.printed("started");
    const children = readFileSync(`/proc/${killed.pid}/task/${killed.pid}/children`, "utf8").match(/\d+/g);
    for (const pid of [...children, killed.pid]) process.kill(Number(pid), "SIGKILL");
    await killed;
    expect(project.leftovers()).toHaveLength(2);

    const live = project.sh("echo started; cat", [], { stdin: "pipe" });
    await live.printed("started");
    expect((await project.run(["true"])).exitCode).toBe(0);
    live.stdin.end("still here");
    expect(await live).toMatchObject({ exitCode: 0, stdout: "started\nstill here" });
    expect(await filesHolding('"error":"interrupted"', project.state)).toHaveLength(1);
    await expectNothingLeft(project);
  });

  test("can run several times at once in one folder", async () => {
    const project = newProject();
    const meet = (n) => `touch here-${n}; until [ "$(ls | wc -l)" = 3 ]; do sleep 0.05; done; echo ${n}; exit ${n}`;
    const ran = await Promise.all([1, 2, 3].map((n) => project.sh(meet(n), n === 1 ? [] : PROXIED)));
    expect(ran).toMatchObject([1, 2, 3].map((n) => ({ exitCode: n, stdout: `${n}\n`, stderr: "" })));
    await expectNothingLeft(project);
  });
});

describe("postern run, with no engine", () => {
  const NO_ENGINE = { DOCKER_HOST: "unix:///nonexistent/engine.sock" };

  test("says that the local runner does not isolate", async () => {
    const project = newProject();
    const ran = await project.run(["--runner", "local", "--", "pwd"], { env: NO_ENGINE });
    expect(ran).toMatchObject({
      exitCode: 0,
      stdout: `${project.work}\n`,
      stderr: expect.stringContaining("no isolation"),
    });
    expect(project.leftovers()).toEqual([]);
  });

  test("runs on when nobody reads its notices", async () => {
    const project = newProject();
    const running = project.sh("exit 4", ["--runner", "local"], { env: NO_ENGINE });
    running.stderr.destroy();
    expect((await running).exitCode).toBe(4);
    expect(project.leftovers()).toEqual([]);
  });

  test("explains why the home folder is no work tree", async () => {
    const project = newProject();
    const ran = await project.run(["true"], { env: { ...NO_ENGINE, HOME: project.work, XDG_STATE_HOME: "" } });
    expect(ran).toMatchObject({ exitCode: 125, stderr: expect.stringMatching(/too wide.*cd into a project's folder/) });
  });

  test("refuses a key that the sandbox would be able to read", async () => {
    const project = newProject();
    const env = { ...NO_ENGINE, OPENAI_API_KEY_FILE: project.write("secrets/key", KEY) };
    const run = async (flags, more) =>
      (await project.run(["--route", "openai", ...flags, "true"], { env: { ...env, ...more } })).stderr;
    expect(await run(["--share", "secrets"])).toContain('is in the shared folder "secrets"');
    expect(await run([], { POSTERN_WORK_TREE: "shared" })).toContain("move it out, or give the sandbox a private copy");
    expect(await run([])).toContain("no engine answers");
    expect(await run(["-e", "OPENAI_API_KEY"], { OPENAI_API_KEY: KEY })).toContain("would put the key");
  });

  test.for([
    ["a variable that ends in a newline", ["-e", "OPENAI_API_KEY", "true"], {}, '-e "OPENAI_API_KEY" would'],
    ["part of a variable", ["-e", `AUTH=Bearer ${KEY}`, "true"], {}, '-e "AUTH" would'],
    ["an argument", ["curl", "-H", `Authorization: Bearer ${KEY}`], {}, "an argument would"],
    ["a prompt", ["--agent", "codex", "--prompt", `use ${KEY}`], {}, "an argument would"],
    ["the config's env", ["true"], { env: { TOKEN: KEY } }, `the config's variable "TOKEN" would`],
  ])("refuses a key in %s, without repeating it", async ([, args, settings, cause]) => {
    const project = newProject();
    const config = project.write("../config.json", JSON.stringify(settings));
    const env = { ...NO_ENGINE, OPENAI_API_KEY: `${KEY}\n` };
    const ran = await project.run(["--route", "openai", "--config", config, ...args], { env });
    expect(ran).toMatchObject({ exitCode: 125, stderr: expect.stringContaining(cause) });
    expect(ran.stderr).not.toContain(KEY);
  });

  test("takes no common word for a key that is as short", async () => {
    const env = { ...NO_ENGINE, OPENAI_API_KEY: "test" };
    const ran = await newProject().run(["--route", "openai", "-e", "TAG=latest", "npm", "test"], { env });
    expect(ran.stderr).toContain("no engine answers");
  });

  test("refuses a key file that a mount would show", async () => {
    const project = newProject();
    const config = project.write("../config.json", JSON.stringify({ mounts: [{ source: "data", target: "/data" }] }));
    const env = { ...NO_ENGINE, OPENAI_API_KEY_FILE: project.write("../data/key", KEY) };
    const ran = await project.run(["--route", "openai", "--config", config, "true"], { env });
    expect(ran).toMatchObject({ exitCode: 125, stderr: expect.stringContaining('is in the mount at "/data"') });
  });

  test("does not append its log through a link", async () => {
    const project = newProject();
    symlinkSync(project.write("../precious", ""), join(project.work, "log"));
    const ran = await project.run([...PROXIED, "--egress-log", "log", "true"], { env: NO_ENGINE });
    expect(ran).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("and no link") });
  });

  test.for([
    [["true"], "no engine answers"],
    [[], "nothing to run"],
    [["--workspace", "missing", "true"], "is not a folder"],
    [["--allow", "https://site.test/x", "true"], 'the rule "https://site.test/x" is not valid'],
    [["--route", "nowhere", "true"], 'there is no route "nowhere"'],
    [["--route", "openai", "true"], "set OPENAI_API_KEY"],
    [["--allow", "site.test", "--ca", "missing.pem", "true"], "does not exist"],
    [["--allow", "site.test", "--egress-log", "missing/log", "true"], "cannot be opened"],
    [["--agent", "claude"], "the agent claude has no key: set ANTHROPIC_API_KEY"],
    [["--agent", "toString"], "use one of claude, codex, gemini"],
    [["--agent", "codex", "--runner", "local"], "use --runner docker"],
    [["--prompt", "hello"], "add --agent"],
  ])("refuses %j, naming the cause", async ([args, cause]) => {
    const project = newProject();
    const ran = await project.run(args, { env: NO_ENGINE });
    expect(ran).toMatchObject({ exitCode: 125, stdout: "", stderr: expect.stringContaining(cause) });
    expect(project.leftovers()).toEqual([]);
  });
});
