import { existsSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { NODE_IMAGE, noDocker } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";
import { KEY, Project } from "./project.js";
import { furnishedSite, SERVER_ADDRESS, SITE_SERVER, serveHere } from "./servers.js";

const ROUTES = { claude: "anthropic", codex: "openai", gemini: "gemini" };

/** A project in which each agent is a shell script, and each route leads to a server of the test's. */
async function withStandIns(script) {
  const cleanup = testCleanup();
  const project = new Project(cleanup);
  const site = await serveHere(cleanup, SITE_SERVER, project.work);
  for (const agent of Object.keys(ROUTES)) project.write(`bin/${agent}`, `#!/bin/sh\n${script}\n`);
  const env = { ANTHROPIC_API_KEY: KEY, OPENAI_API_KEY: KEY, GEMINI_API_KEY: KEY };
  const flags = ["--image", NODE_IMAGE, "-e", "PATH=/work/bin:/usr/bin:/bin"];
  const run = (agent, ...args) =>
    project.run(["--agent", agent, "--route", `${ROUTES[agent]}=${site.url}`, ...flags, ...args], { env });
  return { project, site, run };
}

describe("an agent's preset", () => {
  skipAll(noDocker());

  test.for([
    ["claude", "$ANTHROPIC_BASE_URL", "x-api-key", KEY],
    ["codex", "$(sed -n 's/^base_url = \"\\(.*\\)\"/\\1/p' ~/.codex/config.toml)", "authorization", `Bearer ${KEY}`],
    ["gemini", "$GOOGLE_GEMINI_BASE_URL", "x-goog-api-key", KEY],
  ])("points %s at its route, which adds the key", async ([agent, base, header, value]) => {
    const { site, run } = await withStandIns(`env; curl -fsS ${base}/models/echo`);
    const ran = await run(agent);
    expect(ran).toMatchObject({
      exitCode: 0,
      stderr: expect.stringMatching(/^postern: the run took .*\npostern: it reached .*\n$/),
    });
    expect(ran.stdout).toContain("_API_KEY=postern-adds-the-key");
    expect(ran.stdout).not.toMatch(new RegExp(`${KEY}|FIRST_RUN`));
    await expect.poll(() => site.requests[0]?.headers[header]).toBe(value);
  });

  test("passes arguments and a prompt on as they are, and gives way to the user's own flags", async () => {
    const { run } = await withStandIns('printf "[%s]" "$@"');
    expect((await run("gemini", "--prompt", "-a '$(b)'", "--", "-m", "c d")).stdout).toBe(
      "[--approval-mode=yolo][-p][ -a '$(b)'][-m][c d]",
    );
    expect((await run("gemini", "--", "--approval-mode=plan")).stdout).toBe("[--approval-mode=plan]");
  });

  test("gives each agent a home of its own, and writes first-run files only once", async () => {
    const { run } = await withStandIns("ls -A ~; cat ~/.claude.json; echo changed >~/.claude.json");
    expect((await run("claude")).stdout).toContain('"hasCompletedOnboarding": true');
    expect((await run("claude")).stdout).toBe(".claude\n.claude.json\nchanged\n");
    expect((await run("gemini")).stdout).toBe(".gemini\n");
  });

  test("adds what is new to the files of a home that has them already", async () => {
    const older = `echo '{"skipDangerousModePermissionPrompt": true}' >~/.claude/settings.json`;
    const { run } = await withStandIns(`cat ~/.claude/settings.json; ${older}`);
    await run("claude");
    expect(JSON.parse((await run("claude")).stdout).skipWebFetchPreflight).toBe(true);
  });

  test("writes nothing on the host through a link in the home", async () => {
    const { project, run } = await withStandIns("true");
    const root = join(project.dir, "root");
    await run("claude", "--root", root);
    const [file, outside] = [join(root, "state/sandbox/claude/.claude.json"), join(project.dir, "outside")];
    rmSync(file);
    symlinkSync(outside, file);
    expect((await run("claude", "--root", root)).exitCode).toBe(0);
    expect(existsSync(outside)).toBe(false);
  });

  test("takes the user's instructions, skills and settings on request, keeps them, and takes no credential", async () => {
    const { project, run } = await withStandIns("cd; find . -type f | sort | xargs tail -n 99; .claude/skills/a/run");
    const files = {
      ".claude/CLAUDE.md": "Be brief.",
      ".claude/skills/a/run": "#!/bin/sh\necho the skill ran",
      ".claude/settings.json": JSON.stringify({ model: "opus", env: { ANY: "hunter2" } }),
      ".claude/.credentials.json": "hunter2",
      ".npmrc": "@corp:registry=https://npm.corp.test/\n//npm.corp.test/:_authToken=hunter2",
    };
    for (const [path, text] of Object.entries(files)) project.write(`../home/${path}`, text);
    Object.assign(project.env, { HOME: join(project.dir, "home"), CLAUDE_CONFIG_DIR: "", npm_config_userconfig: "" });
    expect((await run("claude")).stdout).not.toContain("Be brief.");
    const ran = await run("claude", "--import-settings");
    expect(ran.stdout, ran.stderr).toMatch(/Be brief.*opus.*skipWebFetchPreflight.*npm.corp.test.*the skill ran\n$/s);
    expect(ran.stdout + ran.stderr).not.toContain("hunter2");
    expect(ran.stderr).toMatch(/left out .*: env in .claude\/settings.json, .claude\/.credentials.json/);
    expect((await run("claude")).stdout).toBe(ran.stdout);
  });

  test("takes the user's MCP server on request, whose secret the proxy adds", async () => {
    const config = '"$(echo "$1" | cut -d= -f2)"';
    const field = (path) => `"$(node -p 'require(process.argv[1]).mcpServers.mine.${path}' ${config})"`;
    const call = `curl -fsS -H "Authorization: "${field("headers.Authorization")} ${field("url")}`;
    const { project, run } = await withStandIns(`${call}; env; grep -r . ~ /postern-import`);
    const folder = await furnishedSite(testCleanup());
    const server = await serveHere(testCleanup(), SITE_SERVER, folder);
    const [url, secret] = [`https://${SERVER_ADDRESS}:${server.securePort}/echo`, "the-servers-own-token"];
    const mine = { type: "http", url, headers: { Authorization: `Bearer ${secret}` } };
    project.write("../home/.claude.json", JSON.stringify({ mcpServers: { mine } }));
    Object.assign(project.env, { HOME: join(project.dir, "home"), CLAUDE_CONFIG_DIR: "" });
    const ran = await run("claude", "--import-settings", "--ca", join(folder, "cert.pem"));
    expect(ran.stdout, ran.stderr).toContain('"authorization":"Bearer [redacted]"');
    expect(ran.stdout + ran.stderr).not.toContain(secret);
    expect(server.requests[0].headers.authorization).toBe(`Bearer ${secret}`);
  });

  test.for([
    [[], "terminal", ["claude"]],
    [["--prompt", "go"], "none", ["claude", "go"]],
  ])("that a script detaches with %j gets a terminal only if it has no task", async ([flags, said, argv]) => {
    const { project, run } = await withStandIns("test -t 0 && echo terminal || echo none");
    const cli = (...args) => postern(args, { cwd: project.work, env: project.env });
    expect((await run("claude", "-d", "--name", "one", ...flags)).exitCode).toBe(0);
    await cli("wait", "one");
    expect(JSON.parse((await cli("ls", "--json")).stdout)).toMatchObject([{ argv }]);
    expect((await cli("attach", "one")).stdout).toContain(said);
  });

  test("of the user's own comes from the config", async () => {
    const { project, site } = await withStandIns('echo "$@" $TOKEN; curl -fsS $(cat ~/.mine/url)/echo >/dev/null');
    const mine = { image: NODE_IMAGE, command: "/work/bin/codex", route: "local", args: ["--yes"], prompt: ["-m"] };
    const agents = { mine: { ...mine, env: { TOKEN: "{key}" }, files: { ".mine/url": "{url}" } } };
    const run = (routes) => {
      const config = project.write("../config.json", JSON.stringify({ agents, proxy: { routes } }));
      return project.run(["--config", config, "--agent", "mine", "--prompt", "go"], { env: { MY_KEY: KEY } });
    };
    expect((await run({})).stderr).toMatch(/no route "local".*add it to proxy.routes/);
    const ran = await run({ local: { upstream: site.url, keyVariable: "MY_KEY" } });
    expect(ran, ran.stderr).toMatchObject({ exitCode: 0, stdout: "--yes -m go postern-adds-the-key\n" });
    await expect.poll(() => site.requests[0]?.headers.authorization).toBe(`Bearer ${KEY}`);
  });

  test("works from a launcher, and names the image that the watcher lacks", async () => {
    const site = await newSite("docker");
    await site.start(["--egress", join(site.dir, "egress"), "--warm", "0"]);
    const ran = await site.launch(["--agent", "codex"]);
    expect(ran).toMatchObject({ exitCode: 127, stderr: expect.stringContaining("--image postern-agent-codex") });
  });

  test.for([
    ["docker", "start the watcher with --egress"],
    ["local", "use --runner docker"],
  ])("is refused by a launcher whose %s watcher cannot serve it", async ([platform, wayOut]) => {
    const site = await newSite(platform);
    await site.start(["--warm", "0"]);
    expect(await site.launch(["--agent", "claude"])).toMatchObject({
      exitCode: 125,
      stderr: expect.stringContaining(wayOut),
    });
    expect(readdirSync(site.mailbox).filter((name) => name.startsWith("req-"))).toEqual([]);
  });
});
