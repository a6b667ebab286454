import { chownSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { noNative } from "../rig/platforms/native.js";
import { CLI } from "../rig/programs.js";
import { isRoot } from "../rig/scratch.js";
import { testCleanup } from "../rig/suites.js";
import { openTerminal } from "../rig/terminal.js";
import { filesHolding, KEY, Project } from "../run/project.js";
import { AGENTS, serveModel } from "./real-agents.js";

const INSTRUCTIONS = [
  ".claude/CLAUDE.md",
  ".codex/AGENTS.md",
  ".gemini/GEMINI.md",
  ".config/opencode/AGENTS.md",
  ".qwen/QWEN.md",
];
const SANDBOX_ON = JSON.stringify({ tools: { sandbox: true } });
const OWN_SANDBOX = {
  claude: [".claude/settings.json", JSON.stringify({ sandbox: { enabled: true, failIfUnavailable: true } })],
  codex: [".codex/config.toml", 'sandbox_mode = "workspace-write"\napproval_policy = "on-request"\n'],
  gemini: [".gemini/settings.json", SANDBOX_ON],
  qwen: [".qwen/settings.json", SANDBOX_ON],
};
const FINISHED = "The notes are edited.";

describe.for(AGENTS)("the real $agent", ({ agent, route, variable, ready }) => {
  async function setUp(owner) {
    const cleanup = testCleanup();
    const model = await serveModel(cleanup);
    const project = new Project(cleanup);
    project.env[variable] = KEY;
    const notes = project.write("notes.txt", "first line\n");
    if (isRoot) for (const path of [project.work, notes]) chownSync(path, owner, owner);
    const check = async (shown) => {
      expect(project.read("notes.txt"), shown).toBe("first line\nedited by the agent\n");
      expect(new Set(model.requests.map(({ hasKey }) => hasKey))).toEqual(new Set([true]));
      expect(model.requests.some(({ knowsAllow }) => knowsAllow)).toBe(true);
      expect(shown).toMatch(/the run took .*, and (\d+) tokens in \d calls/);
      expect(shown).not.toContain("--allow");
      expect(shown).not.toContain(KEY);
      expect(await filesHolding(KEY, project.dir)).toEqual([]);
      expect(await project.containers()).toEqual([]);
    };
    return { cleanup, project, model, check, flags: ["--agent", agent, "--route", `${route}=${model.url}`] };
  }

  test.for([1000, 0])("edits a file of user %i through a model that gets the real key", async (owner, { skip }) => {
    skip(!isRoot && owner === 0, "only root can own a work tree as root");
    const { project, check, flags } = await setUp(owner);
    const ran = await project.run([...flags, "--timeout", "200", "--prompt", "Edit the notes."], { all: true });
    expect(ran, ran.all).toMatchObject({ exitCode: 0, stdout: expect.stringContaining(FINISHED) });
    await check(ran.all);
  });

  test("edits a file on the native runner", async ({ skip }) => {
    skip(Boolean(noNative()), noNative());
    const { project, check, flags } = await setUp(1000);
    const task = ["--runner", "native", "--timeout", "200", "--prompt", "Edit the notes."];
    const ran = await project.run([...flags, ...task], { all: true });
    expect(ran, ran.all).toMatchObject({ exitCode: 0, stdout: expect.stringContaining(FINISHED) });
    await check(ran.all);
  });

  test.runIf(agent in OWN_SANDBOX)("works in a project that turns its own sandbox on", async () => {
    const { project, check, flags } = await setUp(1000);
    project.write(...OWN_SANDBOX[agent]);
    const own = agent === "codex" ? ["--", "-c", "model_verbosity=low"] : [];
    const ran = await project.run([...flags, "--timeout", "200", "--prompt", "Edit the notes.", ...own], { all: true });
    expect(ran.exitCode, ran.all).toBe(0);
    await check(ran.all);
  });

  test("follows the user's own instructions once they are imported", async () => {
    const { project, model, check, flags } = await setUp(1000);
    for (const path of INSTRUCTIONS) project.write(`../home/${path}`, "Answer in rhyme.");
    const env = {
      HOME: join(project.dir, "home"),
      XDG_CONFIG_HOME: "",
      npm_config_userconfig: "",
      npm_config_registry: "",
      PIP_INDEX_URL: "",
    };
    const task = ["--import-settings", "--timeout", "200", "--prompt", "Edit the notes."];
    await check((await project.run([...flags, ...task], { all: true, env })).all);
    expect(model.requests.some(({ knowsUser }) => knowsUser)).toBe(true);
  });

  test("shows that its budget is spent, and does not try again", async () => {
    const { project, model, flags } = await setUp(1000);
    const log = ["--egress-log", "../log", "--timeout", "200"];
    const ran = await project.run([...flags, ...log, "--budget", "1", "--prompt", "Edit the notes."], { all: true });
    expect(ran.exitCode, ran.all).toBe(1);
    expect(ran.all).toMatch(/^(?!postern: refused).*postern: the budget of 1 tokens is spent/m);
    expect(project.read("../log").match(/over_budget/g), ran.all).toHaveLength(1);
    expect(model.requests.filter(({ path }) => !/hello|models$/.test(path))).toHaveLength(1);
  });

  test.runIf(agent === "codex")("works with an OpenAI-compatible provider from the config", async () => {
    const { project, model, check } = await setUp(1000);
    const routes = { other: { upstream: `${model.url}/api/v1`, keyVariable: "OTHER_KEY" } };
    const config = project.write("../config.json", JSON.stringify({ proxy: { routes } }));
    const flags = ["--agent", agent, "--provider", "other", "--config", config, "--prompt", "Edit the notes."];
    await check((await project.run(flags, { all: true, env: { [variable]: "", OTHER_KEY: KEY } })).all);
    expect(model.requests.at(-1).path).toBe("/api/v1/responses");
  });

  for (const token of agent === "claude" ? ["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"] : []) {
    test(`with ${token} kept outside, sends the headers that it would send with the token itself`, async () => {
      const { project, model, check, flags } = await setUp(1000);
      const task = ["--timeout", "200", "--prompt", "Edit the notes."];
      const sent = () => {
        const { headers } = model.requests.findLast(({ path }) => path === "/v1/messages");
        return [headers.authorization, headers["x-api-key"], /oauth[^,]*/.exec(headers["anthropic-beta"])?.[0]];
      };
      await check((await project.run([...flags, ...task], { all: true, env: { [variable]: "", [token]: KEY } })).all);
      const proxied = sent();

      model.requests.length = 0;
      const inside = [`${token}=${KEY}`, `ANTHROPIC_BASE_URL=${model.url}`, `${variable}=`].flatMap((pair) => [
        "-e",
        pair,
      ]);
      const direct = ["--agent", agent, "--allow", model.at, "--home", "direct", ...inside, ...task];
      await project.run(direct, { env: { [variable]: "a-key-that-is-not-used" } });
      expect(proxied).toEqual(sent());
    });
  }

  test("starts at a terminal with no question to answer first, and does the same there", async () => {
    const { cleanup, project, check, flags } = await setUp(1000);
    const terminal = openTerminal(cleanup, [process.execPath, CLI, "run", ...flags, "--work-path", "/workspace"], {
      cwd: project.work,
      env: project.env,
    });
    await terminal.shows(ready);
    terminal.type("Edit the notes.");
    await terminal.shows("Edit the notes.");
    // An Enter that comes on the heels of other keys is taken for part of a paste.
    const entering = setInterval(() => terminal.type("\r"), 500);
    await terminal.shows(FINISHED).finally(() => clearInterval(entering));
    const leaving = setInterval(() => terminal.type("\x03"), 300);
    await terminal.ended.finally(() => clearInterval(leaving));
    await check(terminal.screen());
  });
});
