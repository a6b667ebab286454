import { once } from "node:events";
import { join } from "node:path";
import { execa } from "execa";
import { build } from "rolldown";
import { expect, test } from "vitest";
import { REPOSITORY } from "../rig/programs.js";
import { scratch } from "../rig/scratch.js";
import { testCleanup } from "../rig/suites.js";

/** Ignores its abort signal, and has a thread stuck in the kernel, for which an ordinary exit would wait. */
const STUCK = `
process.on("exit", () => fs.writeSync(1, "exit hook"));
require("./stop-signal.cjs").untilStopped(() => {
  console.log("started");
  return fs.promises.open("fifo");
});
`;

test("SIGTERM ends a command whatever it waits for, after its exit hooks", async () => {
  const cleanup = testCleanup();
  const cwd = scratch(cleanup);
  const input = join(REPOSITORY, "packages/cli/src/stop-signal.ts");
  await build({ input, platform: "node", output: { file: join(cwd, "stop-signal.cjs"), format: "cjs" } });
  await execa("mkfifo", ["fifo"], { cwd });
  const stuck = execa(process.execPath, ["-e", STUCK], { cwd, reject: false, forceKillAfterDelay: false });
  cleanup.add(() => stuck.kill("SIGKILL") && stuck);
  await once(stuck.stdout, "data");
  stuck.kill("SIGTERM");
  expect(await stuck).toMatchObject({
    signal: "SIGTERM",
    stdout: "started\nexit hook",
    stderr: "postern: still busy 10 s after SIGTERM, so stopping at once",
  });
});
