import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { until } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { filesHolding, Project } from "../run/project.js";

skipAll(noDocker());

const TOKEN = `ghp_${"aB3".repeat(12)}`;
const ARGUMENTS = ["--password", "first-secret", "-u", "ann:second-secret", TOKEN];
// The last two secrets are in the output alone.
const SCRIPT =
  'echo "$2 $4 $5"; printf "%s third%s %s_%s\\n" --password -secret ghp Zy9Zy9Zy9Zy9Zy9Zy9Zy9; echo printed';
const SECRETS = ["first-secret", "second-secret", TOKEN, "third-secret", "ghp_Zy9"];

test.for([
  ["ends", false],
  ["is killed", true],
])("nothing that is stored of a run that %s holds a secret of its command or its output", async ([, killed]) => {
  const project = new Project(testCleanup());
  const run = project.run(["--", "sh", "-c", killed ? `${SCRIPT}; sleep 600` : SCRIPT, "sh", ...ARGUMENTS]);
  await run.printed("printed");
  if (killed) run.kill("SIGKILL");
  expect((await run).stdout).toContain(`first-secret ann:second-secret ${TOKEN}`);

  const runs = join(project.state, "postern/runs");
  await until(() => !existsSync(runs) || readdirSync(runs).length === 0, "the run's folder to go");
  const log = await postern(["log", "last", "--json"], { cwd: project.work, env: project.env });
  const { exec, output } = JSON.parse(log.stdout || log.stderr);
  expect(exec.slice(-5)).toEqual(["--password", "***", "-u", "ann:***", "ghp_***"]);
  expect(output).toBe("*** ann:*** ghp_***\n--password *** ghp_***\nprinted\n");
  for (const secret of SECRETS) expect(await filesHolding(secret, project.dir), secret).toEqual([]);
});
