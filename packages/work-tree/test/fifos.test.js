import { expect, test } from "vitest";
import { FIRST, newProject } from "./with-git.js";

test("FIFOs where git reads its rules or a nested repository count as empty on a branch", async () => {
  const { run, diff, user, apply } = newProject(`${FIRST}; mkdir d; echo one >d/f; git add .; git commit -qm Second`);
  const fifos = "mkdir -p inner/.git; mkfifo .gitignore d/.gitattributes inner/.git/HEAD";
  const { summary, told } = await run(`echo two >d/f; echo new >new; ${fifos}`, { branch: "fix" });
  expect([summary, told]).toEqual([["1 added: new", "1 changed: d/f"], []]);
  expect(await diff({ run: "fix", stat: true })).toMatch(/^changed +d\/f .*\nadded +new /);
  expect((await apply({ run: "fix" })).refusals).toEqual([]);
  expect(user("git status -s")).toBe("M d/f\n?? new");
});
