import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { skipAll } from "../rig/suites.js";
import { COMMIT, FIRST_COMMIT, quietly, repository, STATE } from "./rig.js";

skipAll(noDocker());

test("two branches are worked on at once, the user's tree is untouched, and uncommitted work is there next time", async () => {
  const { user, inside } = await repository(`${FIRST_COMMIT}; echo mine >file`);
  const work = (name) =>
    inside(`echo ${name} >>file; git commit -qam ${name}; echo ${name} >draft`, ["--branch", name]);
  expect(await Promise.all([work("fix/a"), work("b")])).toEqual([quietly(), quietly()]);
  expect(await user("git status -sb; cat file; git show fix/a:file b:file")).toBe(
    "## main\n M file\nmine\none\nfix/a\none\nb",
  );

  await user(
    "git stash -q; git checkout -q b; echo more >added; git add added; git commit -qm reviewed; git checkout -q main",
  );
  expect(await inside(`${STATE}; cat draft added`, ["--branch", "b"])).toEqual(quietly("reviewed\n?? draft\nb\nmore"));
});

test("a branch's checkout has a subfolder, hidden paths and submodules as the work tree does", async () => {
  const { user, inside } = await repository(
    `git init -q ../library; git -C ../library commit -q --allow-empty -m library; ${FIRST_COMMIT}
    mkdir app; echo one >app/file; echo KEY=1 >app/.env; git add app; git submodule -q add ../library app/library; git commit -qm app`,
  );
  const script = `test ! -e .env || echo visible; git submodule -q update --init; git -C library log --format=%s; ${COMMIT}; git show --format= --name-only`;
  expect(await inside(script, ["--branch", "side", "--hide", ".env"], "app")).toEqual({
    ...quietly("library\napp/file"),
    stderr: expect.stringMatching(/^postern: .*history.*\n$/),
  });
  expect(await user(`git log -1 --format=%s side; ${STATE}`)).toBe("inside\napp");
});

test("undo takes a branch back, and its checkout follows", async () => {
  const { project, user, inside } = await repository();
  expect((await inside(COMMIT, ["--branch", "side", "--snapshot"])).stderr).toContain("1 commit");
  expect((await postern(["undo"], { cwd: project.work, env: project.env })).exitCode).toBe(0);
  expect(await user("git log --format=%s side")).toBe("first");
  expect(await inside(`${STATE}; cat file`, ["--branch", "side"])).toEqual(quietly("first\none"));
});

test("a branch that cannot be had is refused, with the way out", async () => {
  const { project, inside } = await repository(`mkdir plain unborn full; git init -q unborn; cd full; ${FIRST_COMMIT}`);
  await project.sh("echo up; sleep 600", ["--branch", "busy"], { cwd: `${project.work}/full` }).printed("up");
  for (const [folder, branch, fault] of [
    ["plain", "a", "is in no git repository"],
    ["unborn", "a", "has no commit yet"],
    ["full", "main", "is checked out in"],
    ["full", "main/a", "cannot be made"],
    ["full", "a..b", "is no name for a branch"],
    ["full", "busy", "another run is at work"],
  ]) {
    expect(await inside("true", ["--branch", branch], folder)).toMatchObject({
      exitCode: 125,
      stderr: expect.stringContaining(fault),
    });
  }
});
