import { expect, test } from "vitest";
import { PROMPT, User } from "../named/user.js";
import { until } from "../rig/scratch.js";
import { testCleanup } from "../rig/suites.js";
import { KEY } from "../run/project.js";
import { serveModel } from "./real-agents.js";

const READY = /bypass permissions/i;
const FINISHED = "The notes are edited.";

async function setUp() {
  const cleanup = testCleanup();
  const model = await serveModel(cleanup);
  const user = new User(cleanup);
  user.env.ANTHROPIC_API_KEY = KEY;
  user.write("notes.txt", "first line\n");
  return { user, flags: ["--agent", "claude", "--route", `anthropic=${model.url}`] };
}

async function giveTask(terminal) {
  terminal.type("Edit the notes.");
  await terminal.shows("Edit the notes.");
  // An Enter that comes on the heels of other keys is taken for part of a paste.
  const entering = setInterval(() => terminal.type("\r"), 500);
  await terminal.shows(FINISHED).finally(() => clearInterval(entering));
}

test.for([[[]], [["--name", "fix"]]])(
  "Ctrl-Z in Claude Code %j gives the shell back, and fg resumes",
  async ([name]) => {
    const { user, flags } = await setUp();
    const terminal = await user.shell();
    terminal.type(`$POSTERN run ${[...name, ...flags].join(" ")}\r`);
    await terminal.shows(READY);
    terminal.type("\x1a");
    await terminal.shows(new RegExp(`Stopped.*\n(.*\n)*${PROMPT}`));
    terminal.type("echo $((6 * 7))\r");
    await terminal.shows(/^42$/m);
    terminal.type("fg\r");
    await terminal.shows(READY);
    await giveTask(terminal);
    expect(user.read("notes.txt")).toBe("first line\nedited by the agent\n");
  },
);

test("Claude Code outlives its terminal, and comes back with its conversation at the new size", async () => {
  const { user, flags } = await setUp();
  const first = user.terminal(["run", "--name", "fix", ...flags]);
  await first.shows(READY);
  await giveTask(first);
  process.kill(first.pid, "SIGHUP");
  await first.ended;

  const second = user.terminal(["attach", "fix"], { cols: 70, rows: 40 });
  await second.shows(FINISHED);
  const { buffer } = second.emulator;
  const lastLines = () => [38, 39].map((y) => buffer.active.getLine(buffer.active.baseY + y).translateToString());
  await until(() => READY.test(lastLines().join("")), "the status line at the foot of the taller terminal");
  await second.shows(/^─{70}$/m);
  second.type("still here");
  await second.shows("still here");
  expect((await user.postern(["stop", "fix"])).exitCode).toBe(0);
  await second.ended;
  expect(await user.containers()).toEqual([]);
});
