import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { noDocker, unless } from "../rig/engines.js";
import { CLI, findProgram, postern } from "../rig/programs.js";
import { scratch } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { openTerminal } from "../rig/terminal.js";
import { Project } from "../run/project.js";

test("the help begins with daily work, and leaves no command without a group", async () => {
  const { stdout } = await postern(["--help"]);
  expect(stdout).toMatch(/\n\nWork on a project:\n {2}run /);
  expect(stdout).not.toContain("Commands:");
});

test("the help of run begins with the daily flags", async () => {
  const [, heading, flags] = /^(?!Usage|Arguments)([A-Z].*):\n((?: .*\n)+)/m.exec(
    (await postern(["run", "--help"])).stdout,
  );
  expect(heading).toBe("Daily");
  for (const flag of ["--agent", "--allow", "--publish", "--save"]) expect(flags).toContain(flag);
});

test.for([
  ['throw new TypeError("slip")', "unexpected error: slip (NODE_DEBUG=postern shows where)"],
  ['void Promise.reject("slip")', "unexpected error: slip (NODE_DEBUG=postern shows where)"],
  ['require("fs").openSync("/proc/self/fd/999/name")', "ENOENT: no such file or directory, open '…/name'"],
])("an error that nothing catches, from `%s`, is one line and exit 125", async ([fault, line]) => {
  const project = new Project(testCleanup());
  project.write("fault.cjs", `setTimeout(() => { ${fault} });`);
  const env = { ...project.env, NODE_OPTIONS: `--require ${join(project.work, "fault.cjs")}` };
  const serve = (more) =>
    postern(["egress", "--socket", join(project.dir, "egress.sock")], { env: { ...env, ...more } });
  expect(await serve()).toMatchObject({ exitCode: 125, stderr: `postern: ${line}\n` });
  if (fault.includes("TypeError")) expect((await serve({ NODE_DEBUG: "postern" })).stderr).toContain("fault.cjs:1");
});

test("an agent's own flag is answered with where -- goes", async () => {
  const { stderr } = await postern(["run", "--agent", "claude", "--continue"]);
  expect(stderr).toContain("postern run --agent claude -- --continue");
});

describe("on an engine", () => {
  skipAll(noDocker());

  test("an agent's name, given as a command, is answered with --agent", async () => {
    const ran = await new Project(testCleanup()).run(["claude"]);
    expect(ran).toMatchObject({ exitCode: 127, stderr: expect.stringContaining("postern run --agent claude") });
  });

  test("doctor works in the home folder, and leaves no project behind", async () => {
    const home = scratch(testCleanup());
    const state = join(home, "state");
    mkdirSync(join(state, "postern"), { recursive: true });
    const ran = await postern(["doctor"], { cwd: home, env: { XDG_STATE_HOME: state } });
    expect(ran).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("a writable work tree") });
    expect(readdirSync(join(state, "postern"))).toEqual(["writable-v1"]);
  });
});

describe.each([
  ["bash", ["--norc"], 'eval "$(postern completion bash)"'],
  ["zsh", ["-f"], 'autoload compinit; compinit -u -D; eval "$(postern completion zsh)"'],
  ["fish", ["--no-config"], "postern completion fish | source"],
])("in %s", (shell, flags, setUp) => {
  skipAll(unless(findProgram(shell), `${shell} is not installed`));

  test("Tab completes commands, flags, their values and files", async () => {
    const home = scratch(testCleanup());
    writeFileSync(join(home, "postern"), `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, { mode: 0o755 });
    writeFileSync(join(home, "unusual.txt"), "");
    const env = { HOME: home, XDG_CONFIG_HOME: home, XDG_DATA_HOME: home, PATH: `${home}:${process.env.PATH}` };
    const terminal = openTerminal(testCleanup(), [shell, ...flags], { cwd: home, env, cols: 200 });
    terminal.type(`${setUp}; echo is''ready\r`);
    await terminal.shows("isready");
    for (const [typed, shown] of [
      ["postern ru\t", "postern run"],
      ["-p 8080:3000 --age\t", "3000 --agent"],
      ["cla\t", "--agent claude"],
      ["-- unus\t", "claude -- unusual.txt"],
    ]) {
      terminal.type(typed);
      await terminal.shows(shown);
    }
    expect(terminal.screen()).toContain("postern run -p 8080:3000 --agent claude -- unusual.txt");
  });
});
