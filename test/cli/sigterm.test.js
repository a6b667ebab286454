import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { uniqueSeconds } from "../rig/processes.js";
import { CLI, cleanEnv } from "../rig/programs.js";
import { gone, sleeping } from "../rig/sdk.js";
import { newSite, testCleanup } from "../rig/suites.js";

test.for([
  ["a command that ignores it", "trap '' TERM"],
  ["output that nobody reads", "head -c 5000000 /dev/zero"],
])("SIGTERM ends a launch with %s, and the launch says so", async ([, setUp]) => {
  const site = await newSite();
  await site.start([], { warm: 0 });
  const seconds = uniqueSeconds();
  const args = [CLI, "launch", "--mailbox", site.mailbox, "sh", "-c", `${setUp}; sleep ${seconds}`];
  const child = spawn(process.execPath, args, { env: cleanEnv(), stdio: ["ignore", "pipe", "pipe"] });
  testCleanup().add(() => child.kill("SIGKILL"));
  const said = text(child.stderr);
  await sleeping(seconds);
  child.kill("SIGTERM");
  expect(await once(child, "exit")).toEqual([143, null]);
  expect(await said).toMatch(/^postern: .*had not ended 5 s after SIGTERM/);
  await gone(seconds);
});
