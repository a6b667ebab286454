import { cpSync, existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { REPOSITORY } from "../rig/programs.js";
import { testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";

test.for([
  ["changed", "touch node_modules/postern/dist/new; echo >>node_modules/postern/dist/cli.js"],
  ["moved", "mv node_modules moved"],
])("a Postern that is installed in the work tree cannot be %s from inside", async ([, script], { skip }) => {
  skip(Boolean(noDocker()), noDocker());
  const project = new Project(testCleanup());
  const own = join(project.work, "node_modules/postern/dist");
  cpSync(join(REPOSITORY, "dist"), own, { recursive: true });
  symlinkSync(join(REPOSITORY, "node_modules"), join(project.dir, "node_modules"));
  const args = [join(own, "cli.js"), "run", "--", "sh", "-c", `${script}; touch other`];
  const { stderr } = await execa(process.execPath, args, { cwd: project.work, env: project.env });
  expect(stderr).toContain("held, since your machine would run or obey it: node_modules/");
  expect([join(own, "new"), join(project.work, "other")].map(existsSync)).toEqual([false, true]);
  expect(readFileSync(join(own, "cli.js"), "utf8")).toBe(readFileSync(join(REPOSITORY, "dist/cli.js"), "utf8"));
});
