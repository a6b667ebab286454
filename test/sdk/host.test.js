import { chownSync, cpSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { Aborted, Denied, SandboxLost, Unavailable, Unsupported } from "postern";
import { startWatcher } from "postern/host";
import { expect, test } from "vitest";
import { uniqueSeconds } from "../rig/processes.js";
import { REPOSITORY } from "../rig/programs.js";
import { isRoot, scratch, until } from "../rig/scratch.js";
import { connectTo, failureOf, gone, openOn, sleeping } from "../rig/sdk.js";
import { newSite, testCleanup } from "../rig/suites.js";

/** Runs a module in a process of its own, with a temporary folder of its own. */
async function runAlone(program, env = {}) {
  const temporary = scratch(testCleanup());
  const options = { cwd: REPOSITORY, env: { TMPDIR: temporary, WORK: scratch(testCleanup()), ...env }, reject: false };
  const child = execa(process.execPath, ["--input-type=module", "-e", program], options);
  testCleanup().add(() => child.kill("SIGKILL"));
  const { exitCode, stdout, stderr } = await child;
  return { exitCode, stdout, stderr, left: readdirSync(temporary) };
}

async function ownWatcher(settings) {
  const site = await newSite();
  const { mailbox, workspace, root, state } = site;
  const watcher = await startWatcher({ mailbox, workspace, root, state, runner: "local", warm: 0, ...settings });
  testCleanup().add(() => watcher.close());
  return { site, watcher };
}

test("a closed local environment leaves no folder or process, and lets its program end", async () => {
  const seconds = uniqueSeconds();
  const result = await runAlone(
    `import { openLocal } from "postern/host";
    const box = await openLocal({ workspace: process.env.WORK, env: { TIME: process.env.TIME } });
    await box.files.write((await box.files.tempDir()) + "/a/b", "x");
    await box.files.grep("x");
    await box.shell.run("sleep $TIME &");
    await box.terminals.open("t", ["bash", "--norc"]);
    await box.terminals.input("t", "sleep $TIME & echo $((6 * 7))-up\\r");
    while (!(await box.terminals.screen("t")).includes("42-up")) await box.terminals.read("t");
    await box.close();
    await box.close();
    console.log(box.closed);`,
    { TIME: seconds },
  );
  expect(result).toEqual({ exitCode: 0, stdout: "true", stderr: "", left: [] });
  await gone(seconds);
});

test("a local environment that cannot open, or is never closed, leaves no folder either", async () => {
  const result = await runAlone(`import { openLocal } from "postern/host";
    await openLocal({ workspace: process.env.WORK + "/missing" }).catch((error) => console.log(error.code));
    await openLocal({ workspace: process.env.WORK });
    process.exit(3);`);
  expect(result).toEqual({ exitCode: 3, stdout: "invalid_config", stderr: "", left: [] });
});

test("read-only folders in the home and a temporary folder do not outlast a local environment", async () => {
  const copy = scratch(testCleanup());
  cpSync(join(REPOSITORY, "dist"), join(copy, "dist"), { recursive: true });
  const result = await runAlone(
    `import { chownSync } from "node:fs";
    import { openLocal } from ${JSON.stringify(join(copy, "dist/host.mjs"))};
    if (process.getuid() === 0) {
      for (const folder of [process.env.WORK, process.env.TMPDIR]) chownSync(folder, 4321, 4321);
      process.setgid(4321);
      process.setuid(4321);
    }
    const box = await openLocal({ workspace: process.env.WORK });
    for (const cwd of ["/home/user", await box.files.tempDir()]) {
      console.log((await box.commands.run("mkdir -p a/b && touch a/b/f && chmod -R a-w a", { cwd })).exitCode);
    }
    await box.close();`,
  );
  expect(result).toEqual({ exitCode: 0, stdout: "0\n0", stderr: "", left: [] });
});

test("an ordinary user has a home beside a shared work tree that belongs to root", async ({ skip }) => {
  skip(!isRoot, "only root can become another user");
  const copy = scratch(testCleanup());
  cpSync(join(REPOSITORY, "dist"), join(copy, "dist"), { recursive: true });
  const result = await runAlone(
    `import { chmodSync, chownSync } from "node:fs";
    import { openLocal } from ${JSON.stringify(join(copy, "dist/host.mjs"))};
    chmodSync(process.env.WORK, 0o777);
    chownSync(process.env.TMPDIR, 4321, 4321);
    process.setgid(4321);
    process.setuid(4321);
    const box = await openLocal({ workspace: process.env.WORK });
    console.log((await box.commands.run('touch new "$HOME/new" && id -u')).stdout.trim());
    await box.close();`,
  );
  expect(result).toEqual({ exitCode: 0, stdout: "4321", stderr: "", left: [] });
});

test("local environments take process.env, and many draw no warning", async () => {
  const result = await runAlone(`import { openLocal } from "postern/host";
    process.setMaxListeners(2);
    const boxes = [];
    for (const env of [process.env, { A: undefined }, {}]) boxes.push(await openLocal({ workspace: process.env.WORK, env }));
    console.log((await boxes[0].commands.run("echo $WORK")).stdout.trim() === process.env.WORK);
    for (const box of boxes) await box.close();
    console.log(process.getMaxListeners());`);
  expect(result).toEqual({ exitCode: 0, stdout: "true\n2", stderr: "", left: [] });
});

test("an idle connection does not keep its program alive, and loads no terminal emulator or validator", async () => {
  const site = await newSite();
  await site.start([], { warm: 0 });
  // V8's coverage lists every script that was loaded.
  const coverage = scratch(testCleanup());
  const program = `import { connect } from "postern";
    console.log((await (await connect()).run(["echo", "hi"])).stdout.trim());`;
  const result = await runAlone(program, { POSTERN_MAILBOX: site.mailbox, NODE_V8_COVERAGE: coverage });
  expect(result).toMatchObject({ exitCode: 0, stdout: "hi" });
  const { result: scripts } = JSON.parse(readFileSync(join(coverage, readdirSync(coverage)[0]), "utf8"));
  const loaded = scripts
    .filter(({ url }) => url.includes("/dist/"))
    .map(({ url }) => readFileSync(new URL(url), "utf8"));
  expect(loaded.length).toBeGreaterThan(1);
  expect(loaded.filter((text) => /ZodError|xterm/.test(text))).toHaveLength(0);
});

test("under root, the owner of the work tree can search although it cannot read the installation", async ({ skip }) => {
  skip(!isRoot, "only root can become another user");
  const [closed, workspace] = [scratch(testCleanup()), scratch(testCleanup())];
  mkdirSync(join(closed, "private"), { mode: 0o700 });
  cpSync(join(REPOSITORY, "dist"), join(closed, "private/dist"), { recursive: true });
  chownSync(workspace, 4321, 4321);
  writeFileSync(join(workspace, "roots"), "x");
  const result = await runAlone(
    `import { openLocal } from ${JSON.stringify(join(closed, "private/dist/host.mjs"))};
    const box = await openLocal({ workspace: process.env.WORK });
    await box.files.write("a", "needle");
    const refusal = await box.files.write("roots", "y").catch((error) => error.code);
    console.log((await box.files.grep("needle")).matches.length, refusal);
    await box.close();`,
    { WORK: workspace, NO_COLOR: "1" },
  );
  expect(result).toMatchObject({ stdout: "1 permission_denied", stderr: "" });
  expect(statSync(join(workspace, "a")).uid).toBe(4321);
});

test("a watcher from code finishes with the code in done, and refuses a bad setting by name", async () => {
  const { site, watcher } = await ownWatcher();
  await site.cli(["done", "7"]);
  expect(await watcher.finished).toBe(7);
  expect(await failureOf(startWatcher(null))).toMatchObject({ code: "invalid_request" });
  expect(await failureOf(startWatcher({ imgae: "x" }))).toMatchObject({
    code: "invalid_config",
    message: expect.stringContaining("imgae"),
  });
});

test("what the runner cannot do, and what the host forbids, each fail at once", async () => {
  const { site } = await ownWatcher({
    profiles: { strict: { readOnlyWorkspace: true } },
    limits: { runOutputBytes: 1000 },
  });
  const postern = await connectTo(site);
  expect(await failureOf(postern.open({ profile: "strict" }))).toBeInstanceOf(Unsupported);
  const box = await postern.open();
  expect(await failureOf(box.commands.run(["yes"]))).toBeInstanceOf(Denied);
  await box.files.write("big", "x".repeat(2000));
  expect(await failureOf(box.files.read("big"))).toBeInstanceOf(Denied);
});

test("a wait for a sandbox can be given up", async () => {
  const { site } = await ownWatcher({ concurrency: 1 });
  const postern = await connectTo(site);
  const first = await postern.open();
  expect(await failureOf(postern.open({ signal: AbortSignal.timeout(100) }))).toBeInstanceOf(Aborted);
  await first.close();
  expect((await postern.run(["true"])).exitCode).toBe(0);
});

test("when the watcher stops, everything that waits is told", async () => {
  const { site, watcher } = await ownWatcher();
  const box = await openOn(site);
  const seconds = uniqueSeconds();
  const id = await box.jobs.start(["sleep", "600"]);
  await box.terminals.open("t", ["cat"]);
  const line = failureOf(box.shell.run(`sleep ${seconds}`));
  await sleeping(seconds);
  await watcher.close();
  expect(await line).toBeInstanceOf(Unavailable);
  expect(await box.jobs.collect(id, { waitMs: 60_000 })).toMatchObject({ status: "failed" });
  expect(await box.terminals.read("t", { waitMs: 60_000 })).toBeNull();
  await until(() => box.closed);
  expect(await failureOf(box.commands.run(["true"]))).toBeInstanceOf(SandboxLost);
  expect(await failureOf(connectTo(site))).toMatchObject({ name: "Unavailable", code: "no_watcher" });
});

test("closing a connection stops its runs", async () => {
  const { site } = await ownWatcher();
  const postern = await connectTo(site);
  const seconds = uniqueSeconds();
  const running = failureOf(postern.run(["sleep", seconds]));
  await sleeping(seconds);
  await postern.close();
  expect(await running).toBeInstanceOf(Aborted);
  await gone(seconds);
});

test("each command of a shell is in the journal at once, with its status and without its secrets", async () => {
  const { site } = await ownWatcher();
  const box = await openOn(site);
  const log = async (...flags) => (await site.cli(["log", "last", "--state", site.state, ...flags])).stdout;
  await box.shell.run("export API_KEY=hunter2hunter2");
  await box.shell.run("echo typed; (exit 3)");
  await box.shell.run("sleep 600", { timeoutMs: 1 });
  await box.shell.run("true");
  const entries = (await log("--json")).split("\n").filter(Boolean).map(JSON.parse);
  expect(entries.filter(({ exec }) => exec.length === 4).map(({ exec, exit }) => [exec[3], exit])).toEqual([
    ["export API_KEY=***", 0],
    ["echo typed; (exit 3)", 3],
    ["sleep 600", 124],
    ["true", 0],
  ]);
  expect(await log()).not.toContain("hunter2");
});

test("a shell command that the host refuses is not run, and the shell lives on", async () => {
  const { site } = await ownWatcher({ limits: { activeRequests: 2 } });
  const { shell, jobs } = await openOn(site);
  await shell.run("x=kept");
  const id = await jobs.start(["sleep", "600"]);
  expect(await failureOf(shell.run("x=changed"))).toBeInstanceOf(Denied);
  await jobs.stop(id);
  expect((await shell.run("echo $x")).output).toBe("kept\n");
});

test("cancelling a shell command's request stops the command", async () => {
  const { site } = await ownWatcher();
  const { shell } = await openOn(site);
  const seconds = uniqueSeconds();
  const running = shell.run(`sleep ${seconds}`);
  await sleeping(seconds);
  const { n } = JSON.parse((await site.cli(["ps", "--json"])).stdout).at(-1);
  expect(site.read(`req-${n}.json`)).toContain(seconds);
  await site.cli(["cancel", String(n)]);
  expect(await running).toMatchObject({ exitCode: 143, restarted: true, timedOut: false });
  await gone(seconds);
});
