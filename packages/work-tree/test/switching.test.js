import { expect, test } from "vitest";
import { FIRST, newProject } from "./with-git.js";

test("a commit that crosses the user's change of branch is kept aside, and fails its run", async () => {
  const { user, begin } = newProject(
    `${FIRST}; git switch -qc side; echo side >b; git commit -qam Side; git switch -q main`,
  );
  const run = await begin();
  // Both in one turn, so that nothing crosses between them. The sandbox has the other branch's file, and the old HEAD.
  user("git switch -q side");
  run.sandbox("echo side >b; echo late >a; git commit -qam Late");
  await run.step("true");
  expect(user("git log --format=%s main")).toBe("First");
  expect(user("git for-each-ref --format='%(subject)' refs/postern/diverged")).toBe("Late");
  expect([run.failed, run.told]).toEqual([
    true,
    expect.arrayContaining([expect.stringMatching(/"main" moved .* changed branch/)]),
  ]);
});
