import { mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parse } from "smol-toml";
import { afterEach, expect, test, vi } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { userMcpServers } from "../src/agents/import/mcp-servers.ts";
import { stageSettings } from "../src/agents/import/stage-settings.ts";
import { PRESETS } from "../src/agents/presets.ts";

const TOKEN = `ghp_${"a1".repeat(18)}`;

afterEach(() => vi.unstubAllEnvs());

/** Imports from a home of these files, in which `{ to }` is a link. The folder `work` in it is the work tree. */
async function imported(agent, files, env = {}, given = {}) {
  const home = scratch(testCleanup());
  vi.stubEnv("HOME", home);
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(home, path)), { recursive: true });
    if (content.to) symlinkSync(join(home, content.to), join(home, path));
    else writeFileSync(join(home, path), typeof content === "function" ? content(home) : content);
  }
  const staged = join(home, "staged");
  const plan = { workspace: join(home, "work"), mounts: [], allow: [], secret: [], ...given };
  const mcp = userMcpServers(PRESETS[agent], plan, env);
  const said = (await stageSettings(PRESETS[agent], mcp, staged, plan, env)).join("\n");
  const paths = readdirSync(staged, { recursive: true }).filter((path) => statSync(join(staged, path)).isFile());
  return {
    said,
    home,
    mcp,
    files: Object.fromEntries(paths.map((path) => [path, readFileSync(join(staged, path), "utf8")])),
  };
}

test.for([
  ["a known kind of key", "notes.md", `use ${TOKEN}`],
  ["the same in UTF-16", "notes.md", Buffer.from(`\uFEFFuse ${TOKEN}`, "utf16le")],
  ["a labelled key", "call.sh", 'curl -H "Authorization: Bearer 0f3a9c1d5e7b2a4c6d8e0f1a"'],
  ["a password in a URL", "db.py", "postgres://app:hunter2@db.test/app"],
  ["a secret variable's value", "x.md", "correct-horse-battery"],
  ["a store of variables", ".env", "A=b"],
  ["a login", "token.json", "{}"],
])("a skill's file with %s stays behind, and is named", async ([, name, content]) => {
  const skill = { [`.claude/skills/a/${name}`]: content, ".claude/skills/a/SKILL.md": "Set API_KEY=your-key-here." };
  const { files, said } = await imported("claude", skill, { MY_TOKEN: "correct-horse-battery" });
  expect(Object.keys(files)).toEqual([".claude/skills/a/SKILL.md"]);
  expect(said).toContain(`may hold a credential: .claude/skills/a/${name}`);
});

test("links are followed as dotfiles need, but not round a loop, to a login or through the work tree", async () => {
  const { files, said } = await imported("claude", {
    "dotfiles/skills/a.md": "mine",
    "dotfiles/skills/loop": { to: "dotfiles/skills" },
    "dotfiles/skills/b.md": { to: ".claude/.credentials.json" },
    "dotfiles/skills/broken": { to: "gone" },
    ".claude/.credentials.json": "{}",
    ".claude/skills": { to: "dotfiles/skills" },
    ".claude/commands": { to: "work/commands" },
    "work/commands": { to: "private" },
    "private/diary.md": "private",
  });
  expect(files).toEqual({ ".claude/skills/a.md": "mine" });
  expect(said).toContain("where a sandbox can write: .claude/commands");
  expect(said).toContain("cannot be read (ENOENT): .claude/skills/broken");
});

test("settings lose their credentials and keep the preset's own, however they were saved", async () => {
  const settings = `\uFEFF{ // mine\r\n "general": { "vimMode": true, "enableAutoUpdate": true },
    "security": { "auth": { "apiKey": "short", "apiKeys": ["short"] } }, "mcpServers": {}, "tools": { "allowed": ["ls", "gh ${TOKEN}"], }, }`;
  const { files, said } = await imported("qwen", { ".qwen/settings.json": settings });
  expect(JSON.parse(files[".qwen/settings.json"])).toEqual({
    general: { vimMode: true, enableAutoUpdate: false },
    security: { auth: { selectedType: "openai" } },
    tools: { allowed: ["ls"] },
    privacy: { usageStatisticsEnabled: false },
  });
  expect(said).toMatch(/security.auth.apiKey in .*, tools.allowed.1 in/);
});

test("Codex keeps the user's model and instructions, and still goes through the proxy", async () => {
  const config = 'model = "mine"\nmodel_provider = "x"\n[model_providers.x]\nexperimental_bearer_token = "hunter2"';
  const { files } = await imported("codex", { ".codex/config.toml": config, ".codex/AGENTS.md": "Be brief." });
  expect(parse(files[".codex/config.toml"])).toMatchObject({ model: "mine", model_provider: "postern" });
  expect(files[".codex/config.toml"]).not.toContain("hunter2");
  expect(files[".codex/AGENTS.md"]).toMatch(/^Be brief.\n\n.*postern allow/s);
});

test("a settings file that cannot be parsed stays behind whole", async () => {
  const { files, said } = await imported("claude", { ".claude/settings.json": '{ "apiKey": hunter2' });
  expect(files).toEqual({});
  expect(said).toContain("fault in its syntax or encoding: .claude/settings.json");
});

test("of npm's and pip's settings only the registries come, without their logins", async () => {
  const { files, said } = await imported("claude", {
    ".npmrc":
      "registry = https://me:hunter2@npm.test/\r\n_auth=hunter2\r\n@a:registry=https://a.test/x1y2z3x1y2z3x1y2z3x1y2/",
    ".config/pip/pip.conf":
      "[global]\nindex_url: https://hunter2@pip.test/simple\nextra-index-url =\n  http://b.test:81/\n  http://c.test/\nproxy = x",
  });
  expect(files).toEqual({
    ".npmrc": "registry=https://npm.test/\n",
    ".config/pip/pip.conf":
      "[global]\nindex-url=https://pip.test/simple\nextra-index-url=http://b.test:81/ http://c.test/\n",
  });
  expect(said).toContain("--allow @npm --allow @pypi");
  expect(said).not.toContain("hunter2");
});

test("instructions bring the files that they import, and none that code names or that holds a secret", async () => {
  const { files, said, home } = await imported("claude", {
    ".claude/CLAUDE.md": (home) =>
      `See @docs/a.md, @~/notes/b.md and @${home}/c.md. Not \`@d.md\`, @nobody, @e.md or @~/work/f.md`,
    ".claude/docs/a.md": "@../CLAUDE.md @deeper.txt",
    ".claude/docs/deeper.txt": "deep",
    "notes/b.md": "b",
    "c.md": (home) => `@${home}/c.md`,
    ".claude/d.md": "d",
    ".claude/e.md": TOKEN,
    "work/f.md": "f",
  });
  const moved = `imported${home}/c.md`;
  expect(Object.keys(files).sort()).toEqual([
    ".claude/CLAUDE.md",
    ".claude/docs/a.md",
    ".claude/docs/deeper.txt",
    `.claude/${moved}`,
    "notes/b.md",
  ]);
  expect(files[".claude/CLAUDE.md"]).toContain(`and @./${moved}. Not`);
  expect(said).toMatch(/credential: .claude\/e.md.*can write: work\/f.md/s);
});

const [URL, SECRET] = ["https://mcp.test/mcp", "a plain secret"];
const remote = (header) => ({ remote: { url: URL, headers: { Authorization: `Bearer ${header}` } } });

test.for([
  ["claude", ".claude.json", JSON.stringify({ mcpServers: remote(SECRET), oauthAccount: "hunter2" })],
  ["gemini", ".gemini/settings.json", JSON.stringify({ mcpServers: remote("$MINE") })],
  ["qwen", ".qwen/settings.json", JSON.stringify({ mcpServers: remote(`\${MINE}`) })],
  ["opencode", ".config/opencode/opencode.jsonc", JSON.stringify({ mcp: remote("{env:MINE}") })],
  ["codex", ".codex/config.toml", `[mcp_servers.remote]\nurl = "${URL}"\nbearer_token_env_var = "MINE"`],
])("%s gets its MCP server with a placeholder, which is bound to that server's host", async ([agent, path, text]) => {
  const { files, said, mcp } = await imported(agent, { [path]: text }, { MINE: SECRET });
  expect(files[PRESETS[agent].mcp.into]).toMatch(/mcp.test.*"Bearer postern-withheld-MCP1_REMOTE_AUTHORIZATION-\w+"/s);
  expect(JSON.stringify(files) + said).not.toMatch(/a plain secret|hunter2/);
  expect(said).toContain("imported the MCP server remote, which may reach mcp.test, and the proxy adds its secret");
  expect(mcp).toMatchObject({
    secret: ["MCP1_REMOTE_AUTHORIZATION@mcp.test"],
    values: { MCP1_REMOTE_AUTHORIZATION: SECRET },
  });
});

test.for([
  [{ command: "docker", args: ["run", "x"] }, "left out", "starts a container"],
  [{ command: "node", args: ["/opt/mine/server.js"] }, "left out", "needs /opt/mine/server.js"],
  [{ command: "npx", args: ["x", "--api-key", "hunter2"] }, "left out", "has a secret in its command line"],
  [{ command: "npx", env: { DB: "postgres://a:hunter2@db/" } }, "left out", "has a secret in the URL in DB"],
  [{ url: `${URL}?token=hunter2` }, "left out", "has a secret in its URL"],
  [
    { url: "http://mcp.test", headers: { "X-Api-Key": "hunter2" } },
    "left out",
    "has a secret, which the proxy sends only",
  ],
  [{ url: URL, headers: { Authorization: "$UNSET" } }, "left out", "takes its header Authorization from"],
  [{ url: URL, oauth: { clientSecret: "hunter2" } }, "left out", "signs in with OAuth"],
  ["hunter2", "left out", "has no settings"],
  [{ url: "http://localhost:3845/mcp" }, "imported", "is on this machine's loopback, so it needs --forward 3845"],
  [{ command: "npx", env: { A_TOKEN: "hunter2" } }, "imported", "needs --secret A_TOKEN@HOST and --allow @npm"],
])("the MCP server %j is %s, with the reason", async ([server, outcome, reason]) => {
  const ofProject = (home) => JSON.stringify({ projects: { [join(home, "work")]: { mcpServers: { one: server } } } });
  const { files, said } = await imported("claude", { ".claude.json": ofProject });
  expect(said).toContain(`${outcome} the MCP server one, which ${reason}`);
  expect(Object.keys(files)).toHaveLength(outcome === "imported" ? 1 : 0);
  expect(JSON.stringify(files) + said).not.toContain("hunter2");
});
