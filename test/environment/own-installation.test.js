import { cpSync, existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { REPOSITORY } from "../rig/programs.js";
import { testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";

test("a Postern that is installed in the work tree cannot be changed or moved from inside", async ({ skip }) => {
  skip(Boolean(noDocker()), noDocker());
  const project = new Project(testCleanup());
  const own = join(project.work, "node_modules/postern");
  cpSync(join(REPOSITORY, "dist"), join(own, "dist"), { recursive: true });
  symlinkSync(join(REPOSITORY, "node_modules"), join(project.dir, "node_modules"));
  const script = "touch node_modules/postern/dist/new; mv node_modules moved; touch node_modules/other";
  const args = [join(own, "dist/cli.js"), "run", "--", "sh", "-c", script];
  const { stderr } = await execa(process.execPath, args, { cwd: project.work, env: project.env });
  expect(stderr).toContain("install it globally");
  const paths = ["node_modules/postern/dist/new", "moved", "node_modules/other"];
  expect(paths.map((path) => existsSync(join(project.work, path)))).toEqual([false, false, true]);
});
