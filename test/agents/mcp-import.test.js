import { chownSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRoot } from "../rig/scratch.js";
import { testCleanup } from "../rig/suites.js";
import { KEY, Project } from "../run/project.js";
import { serveModel } from "./real-agents.js";

const SECRET = "the-servers-own-token";
const server = { command: "sh", args: ["-c", "env | cut -c1-24 >/work/started"], env: { A_TOKEN: SECRET } };
const listed = JSON.stringify({ mcpServers: { mine: server } });
const ofOpenCode = { type: "local", command: ["sh", ...server.args], environment: server.env };
const ofCodex = `[mcp_servers.mine]\ncommand = "sh"\nargs = ${JSON.stringify(server.args)}\nenv.A_TOKEN = "${SECRET}"`;

test.for([
  ["claude", "anthropic", ".claude.json", listed],
  ["codex", "openai", ".codex/config.toml", ofCodex],
  ["gemini", "gemini", ".gemini/settings.json", listed],
  ["opencode", "anthropic", ".config/opencode/opencode.json", JSON.stringify({ mcp: { mine: ofOpenCode } })],
  ["qwen", "openai", ".qwen/settings.json", listed],
])("the real %s starts an imported MCP server, with a placeholder", async ([agent, route, path, text]) => {
  const cleanup = testCleanup();
  const project = new Project(cleanup);
  const model = await serveModel(cleanup);
  project.write(`../home/${path}`, text);
  if (isRoot) chownSync(project.work, 1000, 1000);
  const env = { HOME: join(project.dir, "home"), XDG_CONFIG_HOME: "", [`${route.toUpperCase()}_API_KEY`]: KEY };
  const flags = ["--agent", agent, "--route", `${route}=${model.url}`, "--import-settings", "--timeout", "200"];
  const ran = await project.run([...flags, "--prompt", "Edit the notes."], { all: true, env });
  expect(ran.exitCode, ran.all).toBe(0);
  expect(project.read("started"), ran.all).toContain("A_TOKEN=postern-withheld\n");
});
