import { chownSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { CLI } from "../rig/programs.js";
import { isRoot, scratch } from "../rig/scratch.js";
import { testCleanup } from "../rig/suites.js";
import { openTerminal } from "../rig/terminal.js";
import { filesHolding, KEY, Project } from "../run/project.js";
import { serveOnEngine } from "../run/servers.js";

const AGENTS = [
  { agent: "claude", route: "anthropic", variable: "ANTHROPIC_API_KEY", ready: /bypass permissions/i },
  { agent: "codex", route: "openai", variable: "OPENAI_API_KEY", ready: /directory: +\/work|· \/work/ },
  { agent: "gemini", route: "gemini", variable: "GEMINI_API_KEY", ready: /Type your message/ },
];
const FINISHED = "The notes are edited.";

describe.for(AGENTS)("the real $agent", ({ agent, route, variable, ready }) => {
  async function setUp(owner) {
    const cleanup = testCleanup();
    const secrets = scratch(cleanup);
    writeFileSync(join(secrets, "key"), KEY);
    const model = await serveOnEngine(cleanup, join(import.meta.dirname, "mock-model.js"), secrets);
    const project = new Project(cleanup);
    project.env[variable] = KEY;
    const notes = project.write("notes.txt", "first line\n");
    if (isRoot) for (const path of [project.work, notes]) chownSync(path, owner, owner);
    const check = async (shown) => {
      expect(project.read("notes.txt"), shown).toBe("first line\nedited by the agent\n");
      expect(new Set(model.requests.map(({ hasKey }) => hasKey))).toEqual(new Set([true]));
      expect(shown).not.toContain(KEY);
      expect(await filesHolding(KEY, project.dir)).toEqual([]);
      expect(await project.containers()).toEqual([]);
    };
    return { cleanup, project, check, flags: ["--agent", agent, "--route", `${route}=${model.url}`] };
  }

  test.for([1000, 0])("edits a file of user %i through a model that gets the real key", async (owner, { skip }) => {
    skip(!isRoot && owner === 0, "only root can own a work tree as root");
    const { project, check, flags } = await setUp(owner);
    const ran = await project.run([...flags, "--timeout", "200", "--prompt", "Edit the notes."], { all: true });
    expect(ran, ran.all).toMatchObject({ exitCode: 0, stdout: expect.stringContaining(FINISHED) });
    await check(ran.all);
  });

  test("starts at a terminal with no question to answer first, and does the same there", async () => {
    const { cleanup, project, check, flags } = await setUp(1000);
    const terminal = openTerminal(cleanup, [process.execPath, CLI, "run", ...flags], {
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
