import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { CLI } from "../rig/programs.js";
import { until } from "../rig/scratch.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";
import { openTerminal } from "../rig/terminal.js";
import { Project } from "../run/project.js";

skipAll(noDocker());

const FILES = 6000;
/** Longer than a copy may take unannounced. */
const STALL_MS = 3100;
const LINE = new RegExp(`copying the work tree \\(\\d+ of ${FILES} files so far\\)`, "g");

function largeProject() {
  const project = new Project(testCleanup());
  for (let n = 0; n < FILES; n++) project.write(`${n}`, "text");
  return project;
}

const namesIn = (folder) => (existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []);

/** Makes the copy beneath one of these record roots a long one, whatever the machine's speed. */
async function stallCopy(roots, pid) {
  const copies = () => roots().flatMap((root) => namesIn(join(root, "copies")));
  await until(() => copies().some((folder) => namesIn(join(folder, "0/tree")).length > 2), "the copy to begin");
  process.kill(pid(), "SIGSTOP");
  await sleep(STALL_MS);
  process.kill(pid(), "SIGCONT");
}

const rootsOf = (project) => () => namesIn(join(project.state, "postern")).map((folder) => join(folder, "root"));

test.for([100, 40])("a long first copy draws a bar on a terminal of %i columns, and leaves no trace", async (cols) => {
  const project = largeProject();
  const place = { cols, cwd: project.work, env: project.env };
  const terminal = openTerminal(testCleanup(), [CLI, "run", "--", "echo", "inside"], place);
  await stallCopy(rootsOf(project), () => terminal.pid);
  await terminal.shows("inside");
  expect(await terminal.ended).toBe(0);
  expect(terminal.raw).toMatch(new RegExp(`\\[[#-]{24}\\] \\d+/${FILES}`));
  expect(terminal.screen().trimEnd()).toBe("inside");
});

test("a named run says once that a copy takes long", async () => {
  const project = largeProject();
  const running = project.run(["--name", "long", "--", "true"]);
  const record = () => join(namesIn(join(project.state, "postern/runs"))[0], "run.json");
  await stallCopy(rootsOf(project), () => JSON.parse(readFileSync(record(), "utf8")).process.pid);
  const { exitCode, stderr } = await running;
  expect(exitCode).toBe(0);
  expect(stderr.match(LINE)).toHaveLength(1);
});

test("a watcher says once that a copy takes long", async () => {
  const site = await newSite("docker");
  site.workspace = largeProject().work;
  const watcher = site.spawnWatcher();
  const stalled = stallCopy(
    () => [site.root],
    () => watcher.pid,
  );
  await until(() => site.host()?.state === "ready");
  const [{ exitCode }] = await Promise.all([site.launch(["true"]), stalled]);
  expect(exitCode).toBe(0);
  expect(watcher.log.match(LINE)).toHaveLength(1);
});
