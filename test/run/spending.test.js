import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LOCAL, User } from "../named/user.js";
import { postern } from "../rig/programs.js";
import { scratch } from "../rig/scratch.js";
import { testCleanup } from "../rig/suites.js";
import { KEY, Project } from "./project.js";
import { SITE_SERVER, serveHere } from "./servers.js";

const USAGE = { input_tokens: 1000, output_tokens: 200, cache_read_input_tokens: 300 };
const CALL = "curl -s -d {} $http_proxy/anthropic/messages; echo";

async function setUp(proxy = {}) {
  const cleanup = testCleanup();
  const [folder, project] = [scratch(cleanup), new Project(cleanup)];
  writeFileSync(join(folder, "messages"), JSON.stringify({ usage: USAGE }));
  const model = await serveHere(cleanup, SITE_SERVER, folder);
  const config = project.write("../config.json", JSON.stringify({ proxy }));
  project.env.ANTHROPIC_API_KEY = KEY;
  return { project, model, flags: ["--runner", "local", "--config", config, "--route", `anthropic=${model.url}`] };
}

test("a run ends with what it spent, stops at its budget, and has the same in its summary", async () => {
  const { project, model, flags } = await setUp();
  const ran = await project.sh(`for n in 1 2 3; do ${CALL}; done; exit 3`, [...flags, "--budget", "2k"]);
  const tokens = "3,000 tokens in 2 calls (2,000 input, 400 output, 600 cached)";
  expect(ran.stdout).toContain("the budget of 2,000 tokens is spent");
  expect(ran.stderr).toContain(`${tokens}\npostern: it reached ${model.at}\n`);
  const log = async (...args) => (await postern(["log", ...args], { cwd: project.work, env: project.env })).stdout;
  const summary = await log("last", "--summary");
  expect(summary).toContain(`result   exit 3\ntokens   ${tokens}\nreached  ${model.at}\n`);
  expect(summary).toMatch(/^took {5}\d/m);
  expect(JSON.parse(await log("--summary", "--json")).network.tokens).toMatchObject({ input: 2000, calls: 2 });
  expect(await log()).toMatch(/\n[\d-]+ [\d:]+ {2}sh -c 'for n in.* {2}exit 3 /);
});

test("the daily budget is shared by the runs under way and those to come", async () => {
  const { project, flags } = await setUp({ dailyBudget: 1500 });
  const probe = "curl -fso /dev/null $http_proxy/anthropic/v1/models/messages";
  const waiting = project.sh(`${probe} && echo open; while ${probe}; do sleep 0.1; done; ${CALL}`, flags);
  await waiting.printed("open");
  expect((await project.sh(CALL, flags)).stdout).toContain('"usage"');
  const refusal = "the daily budget of 1,500 tokens is spent";
  expect((await waiting).stdout).toContain(refusal);
  expect((await project.sh(CALL, flags)).stdout).toContain(refusal);
});

test("stopping a run is not counted as another command that failed", async () => {
  const user = new User();
  await user.run([...LOCAL, "--name", "job", "-d", "--", "sleep", "600"]);
  await user.postern(["stop", "job"]);
  const { stdout } = await user.postern(["log", "last", "--summary"], { cwd: user.work });
  expect(stdout).toMatch(/^command {2}sleep 600$.*^result {3}exit 143$/ms);
});
