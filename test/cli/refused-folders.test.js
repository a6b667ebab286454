import { expect, test } from "vitest";
import { LOCAL, User } from "../named/user.js";

test.for(["/usr", "/usr/bin"])("a run in %s is refused, and later runs still work", async (cwd) => {
  const user = new User();
  const refused = await user.postern(["run", ...LOCAL, "--", "true"], { cwd });
  expect(refused).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("holds the system's programs") });
  expect(await user.sh("echo fine", LOCAL)).toMatchObject({ exitCode: 0, stdout: "fine\n" });
});
