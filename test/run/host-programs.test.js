import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { COMMIT, repository } from "../git/rig.js";
import { noDocker } from "../rig/engines.js";
import { CLI, cleanEnv } from "../rig/programs.js";
import { scratch } from "../rig/scratch.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { KEY } from "./project.js";

skipAll(noDocker());

test("no program that a sandbox put on the PATH runs on the host, in that run or in one of another project", async () => {
  const ran = scratch(testCleanup());
  const [first, second] = [await repository(), await repository()];
  const folders = ["node_modules/.bin", "tools", "."];
  const onPath = [...folders.map((folder) => join(first.project.work, folder)), "", dirname(process.execPath)];
  const env = cleanEnv({ ...first.project.env, ANTHROPIC_API_KEY: KEY, PATH: [...onPath, process.env.PATH].join(":") });
  // By the CLI's own first line.
  const cli = ({ work }, ...args) => execa(CLI, args, { cwd: work, env, extendEnv: false, stdin: "ignore" });
  const plant = `for folder in ${folders.join(" ")}; do mkdir -p $folder; for name in git node npm sh du ps ldd env; do
    printf '#!/bin/sh\\n: >${ran}/%s\\n' $name >$folder/$name; chmod +x $folder/$name; done; done`;

  await cli(first.project, "run", "--snapshot", "--", "sh", "-ec", `${plant}; ${COMMIT}`);
  await cli(first.project, "diff");
  await cli(second.project, "run", "--snapshot", "--", "sh", "-ec", COMMIT);
  await cli({ work: scratch(testCleanup()) }, "run", "--", "true");
  await cli(second.project, "prune", "--dry-run");
  expect(readdirSync(ran)).toEqual([]);
  for (const { user } of [first, second]) expect(await user("git log -1 --format=%s")).toBe("inside");
});
