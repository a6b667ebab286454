import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { noDocker, unless } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { isRoot } from "../rig/scratch.js";
import { skipAll } from "../rig/suites.js";
import { mountAt } from "../work-tree/rig.js";
import { COMMIT, repository, STATE } from "./rig.js";

skipAll(noDocker() || unless(isRoot, "only root can mount a disk"));

test("a commit that the user's git folder cannot take fails the run, and comes home with the next", async () => {
  const { project, user, inside } = await repository();
  const gitDir = join(project.work, ".git");
  await mountAt(gitDir, "mount", "--bind", "-o", "ro", gitDir);
  expect(await inside(COMMIT)).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining("kept for the next run"),
  });
  await execa("mount", ["-o", "remount,bind,rw", gitDir]);
  expect((await inside("true")).exitCode).toBe(0);
  expect(await user(STATE)).toBe("inside");
});

test("undo names a full state disk, and works once there is room", async () => {
  const { project, user, inside } = await repository();
  const records = join(project.state, "postern/snapshots");
  await mountAt(records, "mount", "-t", "tmpfs", "-o", "mode=700,size=1m", "tmpfs");
  await inside(COMMIT);
  expect(() => writeFileSync(join(records, "filler"), Buffer.alloc(2 ** 20))).toThrow("ENOSPC");
  const undo = () => postern(["undo"], { cwd: project.work, env: project.env });
  expect((await undo()).stderr).toMatch(/^(postern: .* is full: free some space, and run this again\n)+$/);
  rmSync(join(records, "filler"));
  expect(await undo()).toMatchObject({ exitCode: 0, stderr: "" });
  expect(await user(`${STATE}; cat file`)).toBe("first\none");
});
