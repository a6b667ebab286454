// The real Claude Code, from the command line to its prompt. It calls no model on the way.
import { AGENTS } from "../agents/real-agents.js";
import { User } from "../named/user.js";
import { Cleanup } from "../rig/scratch.js";
import { openTerminal } from "../rig/terminal.js";
import { KEY } from "../run/project.js";
import { POSTERN, spread, succeeds, timed } from "./measure.js";
import { timesAsLong } from "./rows.js";

const ROUNDS = 5;

export async function agent(cleanup) {
  const user = new User(cleanup);
  const options = { cwd: user.work, env: { ...user.env, ANTHROPIC_API_KEY: KEY } };
  await succeeds(user.postern(["run", "-d", "-t", "--name", "open", "--agent", "claude"], options));
  await succeeds(user.postern(["wait", "open"]));
  const commands = {
    ours: ["run", "--agent", "claude"],
    peer: ["exec", "open", "--", "claude", "--dangerously-skip-permissions"],
  };
  const times = { ours: [], peer: [] };
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, args] of Object.entries(commands)) {
      const closing = new Cleanup();
      const start = () => openTerminal(closing, [...POSTERN, ...args], options).shows(AGENTS[0].ready);
      times[name].push((await timed(start).finally(() => closing.run())).median);
    }
  }
  return [timesAsLong("Claude Code, to its prompt", spread(times.ours), "in an open sandbox", spread(times.peer))];
}
