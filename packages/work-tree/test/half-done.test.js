import { expect, test } from "vitest";
import { FIRST, newProject } from "./with-git.js";

const DIVERGED = `${FIRST}; git checkout -qb side; echo side >a; git commit -qam Side; git checkout -q main; echo main >a; git commit -qam Main`;
const UNDER_WAY = 'ls "$GIT_DIR" | grep -E "^(MERGE|CHERRY_PICK)_HEAD" || true';

test.for([
  ["merge", "undo"],
  ["cherry-pick", "undo"],
  ["merge", "reset"],
])("a sandbox's half-done %s ends with the user's %s, so no later commit concludes it", async ([command, way]) => {
  const { user, run, sees, undo } = newProject(DIVERGED);
  await run(`git ${command} side || true`);
  if (way === "undo") expect((await undo()).refusals).toEqual([]);
  else user("git reset -q --hard");
  expect(await sees(`${UNDER_WAY}; git status -s; cat a`)).toBe("main");
});

test("a sandbox's half-done merge outlasts an earlier reset, and the user's resolving it", async () => {
  const { user, run } = newProject(`${DIVERGED}; git reset -q --hard`);
  await run("git merge side || true");
  user("git checkout -q --ours a; git add a");
  await run("git merge --continue");
  expect(user("git log -1 --format=%p").split(" ")).toHaveLength(2);
});
