import { expect, test } from "vitest";
import { LOCAL, User } from "../named/user.js";

test("output that becomes a container's log is filtered as for a terminal", async () => {
  const user = new User();
  const args = ["run", ...LOCAL, "--", "printf", "\\033]52;c;aGk=\\007\\033[1mbold"];
  const ran = await user.postern(args, { cwd: user.work, env: { ...user.env, POSTERN_OUTPUT_IS_LOG: "1" } });
  expect(ran.stdout).toBe("\x1b[1mbold");
});
