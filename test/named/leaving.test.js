import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { uniqueSeconds } from "../rig/processes.js";
import { LOCAL, User } from "./user.js";

async function userWithRun() {
  const user = new User();
  await user.sh(`echo started; exec sleep ${uniqueSeconds()}`, [...LOCAL, "--detach", "--name", "fix"]);
  return user;
}

test.for([
  ["SIGINT", 130],
  ["SIGTERM", 143],
])("%s gives a failing code to an attach whose output is kept, and the run goes on", async ([signal, exitCode]) => {
  const user = await userWithRun();
  const attached = user.postern(["attach", "fix"]);
  await new Promise((resolve) => attached.stdout.once("data", resolve));
  attached.kill(signal);
  expect(await attached).toMatchObject({ exitCode, stderr: expect.stringContaining("left fix running") });
  await user.sees("fix", "running");
});

test("Ctrl-C on a terminal leaves an attach with exit 0", async () => {
  const terminal = (await userWithRun()).terminal(["attach", "fix"]);
  await terminal.shows("started");
  terminal.type("\x03");
  expect(await terminal.ended).toBe(0);
});

test.skipIf(!existsSync("/dev/full"))("an attach that cannot write fails at once, and the run goes on", async () => {
  const user = await userWithRun();
  const attached = await user.postern(["attach", "fix"], { through: ["sh", "-c", 'exec "$@" >/dev/full', "sh"] });
  expect(attached).toMatchObject({ exitCode: 125, stderr: expect.stringMatching(/ENOSPC.*runs on/) });
  await user.sees("fix", "running");
});
