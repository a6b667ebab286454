import { expect, test } from "vitest";
import { FIRST, newProject } from "./with-git.js";

const DOTENV = "PORT=3000\nDB_PASSWORD=hunter2\n";
const SUBJECTS = "git log --format=%s";

test("git inside passes over a tracked .env while it has a secret of the user's", async () => {
  const { run, sees, user } = newProject(`echo PORT=3000 >.env; ${FIRST}`);
  await run("true");
  user(`printf '${DOTENV}' >.env`);
  await run("echo two >a; git commit -qam Second; echo two >b; git add -A; git commit -qm Third");
  expect(user(`${SUBJECTS}; git status -s; git ls-files -v .env`)).toBe("Third\nSecond\nFirst\n M .env\nH .env");
  user("echo PORT=1 >.env");
  expect(await sees("git status -s")).toBe("M .env");
});
