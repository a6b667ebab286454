import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { docker, noDocker } from "../rig/engines.js";
import { CLI, postern } from "../rig/programs.js";
import { isRoot, until } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { openTerminal } from "../rig/terminal.js";
import { filesHolding, Project } from "./project.js";
import { secretApi, VALUE } from "./secret-api.js";

skipAll(noDocker());

const CALL = 'curl -sS -H "Authorization: Bearer $API_TOKEN" https://api.test/v1/orders/1';
const KNOWN = "known Bearer [redacted]\n";

async function setUp() {
  const cleanup = testCleanup();
  const project = new Project(cleanup);
  const cli = (args, env) => postern(args, { cwd: project.work, env: { ...project.env, ...env } });
  return { cleanup, project, cli, flags: await secretApi(cleanup) };
}

/** Whether the writable memory of a process holds a text. */
async function memoryHolds(pid, text) {
  const regions = readFileSync(`/proc/${pid}/maps`, "utf8").matchAll(/^(\w+)-(\w+) rw/gm);
  const dumps = [...regions].map(
    ([, from, to]) =>
      `dd if=/proc/${pid}/mem bs=4096 skip=$((0x${from} / 4096)) count=$(((0x${to} - 0x${from}) / 4096))`,
  );
  return (
    Number(
      (await execa("bash", ["-c", `{ ${dumps.join("\n")}\n} 2>/dev/null | grep -acF "$0" || true`, text])).stdout,
    ) > 0
  );
}

async function afterOneCall() {
  const { project, flags } = await setUp();
  project.write(".env", `API_TOKEN=${VALUE}\n`);
  const script = `${CALL}; (. ./.env; ${CALL}); echo "$API_TOKEN" >~/seen; echo done; read _`;
  const running = project.sh(script, [...flags, "--secret", "API_TOKEN@api.test"], { stdin: "pipe" });
  await Promise.race([running.printed("done"), running]);
  const [container] = await project.containers();
  return { project, running, container };
}

test("a dotenv file's secret works inside, and is in no file or variable there, nor in the run's records", async () => {
  const { project, running, container } = await afterOneCall();
  const everything =
    "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; find /work* /home /tmp /run /etc -type f -exec cat {} + ; true";
  const inside = await docker(["exec", container.Id, "sh", "-c", everything], project.env);
  expect(inside).toContain("API_TOKEN=postern-");
  expect(inside.includes(VALUE) || inside.includes("PRIVATE KEY-----")).toBe(false);
  expect(JSON.stringify(container)).not.toContain(VALUE);
  expect(await filesHolding(VALUE, project.dir)).toEqual([join(project.work, ".env")]);
  expect(await filesHolding("BEGIN PRIVATE KEY", project.dir)).toEqual([]);
  running.stdin.end("\n");
  expect(await running).toMatchObject({ exitCode: 0, stdout: `${KNOWN}${KNOWN}done\n` });
  expect(await filesHolding(VALUE, project.dir)).toEqual([join(project.work, ".env")]);
});

test("it is in the memory of no process inside", async ({ skip }) => {
  skip(!isRoot, "only root can read the memory of a container's processes");
  const { project, container } = await afterOneCall();
  const pids = (await docker(["top", container.Id, "-o", "pid"], project.env)).match(/\d+/g);
  const holders = async (text) => (await Promise.all(pids.map((pid) => memoryHolds(pid, text)))).filter(Boolean).length;
  expect(await holders("API_TOKEN=postern-")).toBeGreaterThan(0);
  expect(await holders(VALUE)).toBe(0);
});

test("the flag is saved without its value, and a placeholder that is not bound names the flag", async () => {
  const { project, flags } = await setUp();
  const env = { API_TOKEN: VALUE };
  const saved = await project.sh("true", [...flags, "--save", "--secret", "API_TOKEN@api.test"], { env });
  expect(saved.exitCode, saved.stderr).toBe(0);
  expect((await project.sh(CALL, [], { env })).stdout).toBe(KNOWN);
  expect(await filesHolding(VALUE, project.dir)).toEqual([]);
  const unbound = await project.sh(CALL, ["--secret", "API_TOKEN@other.test", "--allow", "GET api.test"], { env });
  expect(unbound.stdout).toMatch(/^unknown Bearer postern-/);
  expect(unbound.stderr).toContain("start with --secret API_TOKEN@api.test");
});

test("a running command trusts a rule that is added live, and postern net names a refused call", async () => {
  const { project, flags, cli } = await setUp();
  const script = `echo ready; read _; curl -sS -X DELETE https://api.test/v1/orders/1; ${CALL}; read _`;
  const running = project.sh(script, flags, { stdin: "pipe" });
  await running.printed("ready");
  expect((await cli(["allow", "GET api.test/v1/orders/*"])).stdout).toContain("allowed GET api.test/v1/orders/*");
  running.stdin.write("\n");
  await running.printed("unknown Bearer");
  expect((await cli(["net"])).stdout).toContain("postern allow 'DELETE api.test/v1/orders/1'");
  running.stdin.end("\n");
  expect((await running).stderr).toContain("--allow 'DELETE api.test/v1/orders/1'");
});

test("a script in a run that began with no proxy setting can use @npm once that is allowed", async () => {
  const { cleanup, project, cli } = await setUp();
  const [, upstreamProxy, , ca] = await secretApi(cleanup, "npm.test", (_, reply) => reply.end("{}"));
  const env = { https_proxy: upstreamProxy, no_proxy: "", npm_config_registry: "https://npm.test/", npm_execpath: "" };
  const ping = "npm ping --fetch-retries 0 --registry https://npm.test";
  const script = `echo ready; read _; ${ping} && curl -fsS https://npm.test/`;
  const running = project.sh(script, [], { stdin: "pipe", env: { ...env, NODE_EXTRA_CA_CERTS: ca } });
  await running.printed("ready");
  expect((await cli(["allow", "@npm"])).stdout).toContain("allowed GET npm.test/*");
  running.stdin.end("\n");
  const ran = await running;
  expect(ran, ran.stderr).toMatchObject({ exitCode: 0, stdout: "ready\n{}" });
});

test("until there is an authority, programs keep their own settings, and Bun finds no empty file", async () => {
  const { project } = await setUp();
  const script = 'echo "$GIT_SSL_CAINFO$REQUESTS_CA_BUNDLE$CURL_CA_BUNDLE"; grep -c BEGIN "$NODE_EXTRA_CA_CERTS"';
  expect((await project.sh(script, ["--allow", "a.test"])).stdout).toBe("\n1\n");
});

test("under watch, a sandbox gets the authority of each proxy that starts after it", async () => {
  const { cleanup, project, flags, cli } = await setUp();
  const [mailbox, egress] = ["mailbox", "egress"].map((name) => join(project.dir, name));
  const watcher = cli(["watch", "--mailbox", mailbox, "--egress", egress, "--workspace", project.work, "--warm", "1"]);
  cleanup.add(() => watcher.kill() && watcher);
  await until(async () => (await project.containers()).length > 0, "a spare");
  const launch = [process.execPath, CLI, "launch", "--mailbox", mailbox, "--", "sh", "-c", CALL];
  const proxy = ["egress", "--socket", join(egress, "egress.sock"), ...flags, "--secret", "API_TOKEN@api.test"];
  for (const _ of [1, 2]) {
    const ran = await cli([...proxy, "--", ...launch], { API_TOKEN: VALUE });
    expect(ran.stdout, ran.stderr).toBe(KNOWN);
  }
  expect(existsSync(join(egress, "egress.offer"))).toBe(false);
  expect(await filesHolding(VALUE, project.dir)).toEqual([]);
});

test("with several runs, postern allow asks which is meant, or takes --all", async () => {
  const { cleanup, project, cli } = await setUp();
  for (const _ of [1, 2]) await project.sh("echo ready; read _", [], { stdin: "pipe" }).printed("ready");
  expect(await cli(["allow", "a.test"])).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("--all") });
  expect((await cli(["allow", "--all", "b.test"])).stdout.match(/allowed b.test/g)).toHaveLength(2);
  const terminal = openTerminal(cleanup, [process.execPath, CLI, "allow", "c.test"], {
    cwd: project.work,
    env: project.env,
  });
  await terminal.shows("Which one?");
  terminal.type("2\r");
  await terminal.shows("allowed c.test");
  const rules = (await cli(["net", "--json"])).stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).allow.join());
  expect(rules.sort()).toEqual(["b.test", "b.test,c.test"]);
});

test("a secret that -e would also hand in is refused, without its value", async () => {
  const { project } = await setUp();
  const flags = ["--secret", "API_TOKEN@api.test", "-e", "API_TOKEN"];
  const ran = await project.sh("env", flags, { env: { API_TOKEN: VALUE } });
  expect(ran).toMatchObject({ exitCode: 125, stdout: "", stderr: expect.stringContaining("would put the secret") });
  expect(ran.stderr).not.toContain(VALUE);
});

test.each([
  ["--share", "config", "is in the shared folder"],
  ["--show", "config/.env", "--show would put the secret"],
  ["--show", "API_TOKEN", "--show would put the secret"],
])("a secret that %s %s would hand in with its dotenv file is refused", async (flag, value, cause) => {
  const { project } = await setUp();
  project.write("config/.env", `API_TOKEN=${VALUE}\n`);
  const ran = await project.sh("cat config/.env", ["--secret", "API_TOKEN@api.test", flag, value]);
  expect(ran).toMatchObject({ exitCode: 125, stdout: "", stderr: expect.stringContaining(cause) });
});

test("nor is a stack written whose sandboxes would share that file", async () => {
  const { project, cli } = await setUp();
  project.write("config/.env", `API_TOKEN=${VALUE}\n`);
  const ran = await cli(["compose", "--secret", "API_TOKEN@api.test", "--share", "config", "--", "true"]);
  expect(ran).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("is in the shared folder") });
});
