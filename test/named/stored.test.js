import { createHash } from "node:crypto";
import { existsSync, mkdirSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LOCAL, User } from "./user.js";

const EARLIER_BOOT = { world: "99d1af75-a2cf-4dee-ba9c-83cf6d68b61a pid:[4026531836]", pid: 20374, started: "191474" };
const folderOf = (name) => createHash("sha256").update(name).digest("hex").slice(0, 10);

function store(user, folder, files) {
  const path = join(user.state, "postern/runs", folder);
  mkdirSync(join(path, "mailbox"), { recursive: true });
  for (const [name, content] of Object.entries(files)) {
    writeFileSync(join(path, name), typeof content === "string" ? content : JSON.stringify(content));
  }
  return path;
}

/** An ended run at a terminal, as the last release left it. Its saved screen covers the first line of its output. */
function storeEndedRun(user, changes = {}) {
  const argv = ["sh", "-c", "work"];
  const places = { state: join(user.dir, "watcher"), root: join(user.dir, "root"), workspace: user.work };
  const ending = { startedAt: 1798879901861, request: 0, lasting: true, exit: 3 };
  return store(user, folderOf("old"), {
    "run.json": { version: 2, label: "4017eda0", name: "old", argv, process: EARLIER_BOOT, ...places, ...ending },
    "screen.json": { version: 1, cols: 80, rows: 24, offset: 7, paint: "from the screen\r\n" },
    notices: "a closing line\n",
    "mailbox/req-0.json": { argv, terminal: { cols: 80, rows: 24 }, stdin: true, keepBytes: 33554432 },
    "mailbox/req-0.out": "first\r\nsecond\r\n",
    "mailbox/req-0.result": { exit: 3, outBytes: 15, errBytes: 0, durationMs: 557.6, attached: true },
    "mailbox/req-0.exit": "3\n",
    ...changes,
  });
}

test("a record of version 2 and a screen of version 1 open whole", async () => {
  const user = new User();
  storeEndedRun(user);
  expect(await user.runs()).toMatchObject([{ name: "old", state: "ended", exit: 3, argv: ["sh", "-c", "work"] }]);
  const piped = await user.postern(["attach", "old"]);
  expect(piped).toMatchObject({ exitCode: 3, stdout: "first\r\nsecond\r\n", stderr: "postern: a closing line\n" });
  const terminal = user.terminal(["attach", "old"]);
  await terminal.shows(/from the screen\s*\nsecond/);
  expect(await terminal.ended).toBe(3);
});

test("a damaged screen is drawn again from the output", async () => {
  const user = new User();
  storeEndedRun(user, { "screen.json": "" });
  await user.terminal(["attach", "old"]).shows(/first\s*\nsecond/);
});

test("the next run cleans up after one that left a record of version 1", async () => {
  const user = new User();
  const record = { version: 1, process: EARLIER_BOOT, state: join(user.dir, "watcher"), label: "4017eda0" };
  const path = store(user, "rOld123", { "run.json": record });
  const lastWeek = new Date(Date.now() - 7 * 86_400_000);
  for (const folder of [path, join(path, "mailbox")]) utimesSync(folder, lastWeek, lastWeek);
  expect((await user.sh("true", LOCAL)).exitCode).toBe(0);
  expect(user.leftovers()).toEqual([]);
});

test("a newer Postern's run is named as such, and left alone", async () => {
  const user = new User();
  const path = storeEndedRun(user, { "run.json": { version: 3 } });
  const stopped = await user.postern(["stop", "old"]);
  expect(stopped).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("upgrade Postern") });
  expect((await user.sh("true", [...LOCAL, "--name", "old"])).stderr).toContain("is in use");
  expect(existsSync(join(path, "mailbox/req-0.out"))).toBe(true);
});
