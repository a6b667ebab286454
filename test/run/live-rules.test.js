import { existsSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { CLI, postern } from "../rig/programs.js";
import { Cleanup, scratch, until } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { openTerminal } from "../rig/terminal.js";
import { NO_KEYS_OR_PROXIES, Project } from "./project.js";
import { furnishedSite, SITE_SERVER, serveHere } from "./servers.js";

/** Fetches each URL that it is given, and prints the outcome under that line's number. */
const FETCHER = 'echo ready; n=0; while read url; do n=$((n+1)); echo "$n: $(curl -fs $url || echo no)."; done';

async function fetcher(flags = []) {
  const cleanup = testCleanup();
  const project = new Project(cleanup);
  const running = project.sh(FETCHER, flags, { stdin: "pipe" });
  await running.printed("ready");
  let n = 0;
  const fetches = (url, outcome) => {
    running.stdin.write(`${url}\n`);
    return running.printed(`${++n}: ${outcome}.`);
  };
  const cli = (...args) => postern(args, { cwd: project.work, env: project.env });
  const end = () => running.stdin.end() && running;
  return { cleanup, project, running, fetches, cli, end };
}

describe("a run's rules", () => {
  const cleanup = new Cleanup();
  let site;
  let hello;
  skipAll(noDocker());
  beforeAll(async () => {
    if (noDocker()) return;
    site = await serveHere(cleanup, SITE_SERVER, await furnishedSite(cleanup));
    hello = `${site.url}/hello.txt`;
  });
  afterAll(() => cleanup.run());

  test("change at once with postern allow, also when it began with none, and postern net shows it all", async () => {
    const { project, fetches, cli, end } = await fetcher();
    expect((await cli("net")).stdout).toContain("nothing has tried the network yet");
    expect(await project.containers()).toHaveLength(1);
    await fetches(hello, "no");
    expect(await cli("allow", site.at)).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("allowed") });
    await fetches(hello, "hello");
    expect((await cli("allow", "--remove", site.at)).exitCode).toBe(0);
    await fetches(hello, "no");
    expect((await cli("net")).stdout).toMatch(new RegExp(`\n${site.at} +1 +2 +0 .* postern allow ${site.at}\n`));
    expect(JSON.parse((await cli("net", "--json")).stdout).destinations).toMatchObject([{ allowed: 1, refused: 2 }]);
    for (const [args, fault] of [
      [["https://a.test/x"], "leave out the scheme"],
      [["--remove", "a.test"], "no such rule"],
      [["--name", "nobody", "a.test"], '"nobody"'],
    ]) {
      expect(await cli("allow", ...args)).toMatchObject({ exitCode: 125, stderr: expect.stringContaining(fault) });
    }
    expect((await end()).stderr).toContain(`allow it with --allow ${site.at}`);
    expect((await cli("allow", "a.test")).stderr).toContain("nothing is running on");
    expect((await cli("log", "last", "--summary")).stdout).toContain(`reached  ${site.at}\n`);
    expect([await project.containers(), project.leftovers()]).toEqual([[], []]);
  });

  test("that are given while it is suspended hold once it resumes", async () => {
    const { running, fetches, cli, end } = await fetcher();
    process.kill(running.pid, "SIGSTOP");
    expect((await cli("allow", site.at)).stdout).toContain("takes effect when it resumes");
    expect((await cli("net")).stderr).toContain("it is suspended");
    process.kill(running.pid, "SIGCONT");
    await expect.poll(async () => (await cli("net")).stdout).toContain(`allows ${site.at}`);
    await fetches(hello, "hello");
    await end();
  });

  test("are asked for at a terminal, while the connection waits", async () => {
    const { cleanup, project, fetches, end } = await fetcher();
    const options = { cwd: project.work, env: project.env };
    const terminal = openTerminal(cleanup, [process.execPath, CLI, "net", "--ask"], options);
    await terminal.shows("has no rules");
    for (const [url, rule, answer, outcome] of [
      ["http://refused.test/", "refused.test", "\r", "no"],
      [hello, site.at, "y\r", "hello"],
    ]) {
      const fetched = fetches(url, outcome);
      await terminal.shows(`Allow ${rule}? [y/N]`);
      terminal.type(answer);
      await fetched;
    }
    await end();
    await terminal.ended;
    expect(terminal.screen()).toContain(`allowed  ${site.at}  GET /hello.txt`);
  });

  test("include its own profile's, and no other's", async () => {
    const project = new Project(testCleanup());
    const profiles = { open: { allow: ["@site"] }, shut: {} };
    const config = project.write("../config.json", JSON.stringify({ profiles, proxy: { sets: { site: [site.at] } } }));
    const fetchAs = (profile) => project.sh(`curl -fs ${hello}`, ["--config", config, "--profile", profile]);
    expect(await Promise.all(["open", "shut"].map(fetchAs))).toMatchObject([{ stdout: "hello\n" }, { exitCode: 22 }]);
  });

  test("cannot be widened by editing a config that the sandbox can write", async () => {
    const project = new Project(testCleanup());
    const config = project.write("config.json", "{}");
    const script = `echo '{"proxy":{"allow":["${site.at}"]}}' >config.json; curl -fs ${hello}`;
    expect(await project.sh(script, ["--config", config])).toMatchObject({ exitCode: 22, stdout: "" });
  });

  test("may be @npm, which lets npm inside install from the user's own registry", async () => {
    const project = new Project(testCleanup());
    const script = "npm install --silent --no-audit --no-update-notifier greeting && node -r greeting -e 0";
    const ran = await project.sh(script, ["--allow", "@npm"], {
      env: { npm_config_registry: site.url, npm_execpath: "" },
    });
    expect(ran).toMatchObject({ exitCode: 0, stdout: "from npm\n" });
  });

  test("may be @npm for a registry on the user's localhost", async () => {
    const cleanup = testCleanup();
    const { port } = await serveHere(cleanup, SITE_SERVER, await furnishedSite(cleanup), "127.0.0.1");
    const script = "npm install --silent --no-audit --no-update-notifier greeting && node -r greeting -e 0";
    const env = { npm_config_registry: `http://localhost:${port}`, npm_execpath: "" };
    const ran = await new Project(cleanup).sh(script, ["--allow", "@npm"], { env });
    expect(ran).toMatchObject({ exitCode: 0, stdout: "from npm\n" });
  });
});

test("postern egress takes changes on a control socket, which may not be where sandboxes see it", async () => {
  const cleanup = testCleanup();
  const dir = scratch(cleanup);
  const env = { ...NO_KEYS_OR_PROXIES, POSTERN_CONTROL: join(dir, "control.sock") };
  const socket = ["--socket", join(dir, "egress/egress.sock")];
  const exposed = await postern(["egress", ...socket, "--control", join(dir, "egress/control.sock")], { env });
  expect(exposed).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("the folder that sandboxes see") });

  const proxy = postern(["egress", ...socket], { env });
  cleanup.add(() => proxy.kill() && proxy);
  await until(() => existsSync(socket[1]), "the proxy's socket");
  expect((await postern(["allow", "a.test:22"], { env })).stdout).toBe("egress: allowed a.test:22\n");
  expect(JSON.parse((await postern(["net", "--json"], { env })).stdout).allow).toEqual(["a.test:22"]);
});
