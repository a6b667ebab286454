import { expect, test } from "vitest";
import { User } from "../named/user.js";
import { until } from "../rig/scratch.js";
import { testCleanup } from "../rig/suites.js";
import { KEY } from "../run/project.js";
import { AGENTS, serveModel } from "./real-agents.js";

const FINISHED = "The notes are edited.";
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

async function setUp({ agent, route, variable }) {
  const cleanup = testCleanup();
  const model = await serveModel(cleanup);
  const user = new User(cleanup);
  user.env[variable] = KEY;
  const inside = (script) => user.postern(["exec", "fix", "--", "sh", "-c", script]);
  return { user, inside, flags: ["--name", "fix", "--agent", agent, "--route", `${route}=${model.url}`] };
}

async function giveTask(terminal, isTaken) {
  terminal.type("Edit the notes.");
  await terminal.shows("Edit the notes.");
  // An Enter that comes on the heels of other keys is taken for part of a paste.
  const entering = setInterval(() => terminal.type("\r"), 500);
  await until(isTaken).finally(() => clearInterval(entering));
}

test.for(AGENTS)("the real $agent waits at its prompt, works while its tool runs, and waits again", async (one) => {
  const { user, inside, flags } = await setUp(one);
  const terminal = user.terminal(["run", ...flags, "-p", "0:5173"]);
  await terminal.shows(one.ready);
  expect((await user.postern(["wait", "fix"])).stdout).toBe("fix: waiting\n");

  // The mock's command appends to this, and so stays silent until something reads it.
  await inside("mkfifo notes.txt");
  await giveTask(terminal, async () => (await user.runs())[0].tokens > 0);
  let returned = false;
  const waited = user.postern(["wait", "fix"]).finally(() => {
    returned = true;
  });
  await until(async () => (await inside("grep -qs wait_for_partner /proc/*/wchan")).exitCode === 0);
  expect((await inside("sleep 4")).exitCode).toBe(0);
  expect([returned, (await user.runs())[0].activity], terminal.screen()).toEqual([false, "working"]);
  expect((await inside("cat notes.txt")).stdout).toBe("edited by the agent\n");
  expect((await waited).stdout).toBe("fix: waiting\n");
  await terminal.shows(FINISHED);

  const [{ ports }] = await user.runs();
  expect((await inside('echo "$SANDBOX_PORTS"')).stdout).toContain(`5173 is localhost:${ports[0].hostPort}`);
  const image = user.write("../my shot.png", Buffer.from(PIXEL, "base64"));
  terminal.type(`\x1b[200~${image.replaceAll(" ", "\\ ")} \x1b[201~`);
  await terminal.shows(/\[Image |\/tmp\/pasted-\w+-my-shot.png/);
  expect((await inside("base64 -w0 /tmp/pasted-*")).stdout).toBe(PIXEL);
});

test("Claude Code's own notification reaches the terminal, and a home with the older note gets the rest", async () => {
  const { user, inside, flags } = await setUp(AGENTS[0]);
  user.env.TERM_PROGRAM = "iTerm.app";
  const old = `mkdir -p ~/.claude/rules; echo 'Mine. postern allow HOST' >~/.claude/rules/postern.md`;
  await user.sh(old, ["--home", "claude"]);
  const terminal = user.terminal(["run", ...flags]);
  await terminal.shows(AGENTS[0].ready);
  expect((await inside("cat ~/.claude/rules/postern.md")).stdout).toMatch(/^Mine\. .*no sudo.*withheld.*held.*ports/s);
  await giveTask(terminal, () => terminal.screen().includes(FINISHED));
  expect((await user.postern(["wait", "fix"])).stdout).toBe("fix: waiting\n");
  // It notifies once the terminal has lost the focus, and a minute has passed with no key.
  terminal.type("\x1b[O");
  const notification = () => /\]9;\s*Claude[^\n]*waiting/.test(terminal.raw);
  await expect.poll(notification, { timeout: 90_000 }).toBe(true);
});
