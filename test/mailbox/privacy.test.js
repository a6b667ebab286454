import { chmodSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connectTo } from "../rig/sdk.js";
import { newSite } from "../rig/suites.js";

const VALUE = "a-value-of-no-known-shape";

const filesWithValue = ({ mailbox }) =>
  readdirSync(mailbox, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && !entry.name.startsWith(".tmp-"))
    .filter(({ parentPath, name }) => readFileSync(join(parentPath, name), "utf8").includes(VALUE))
    .map(({ name }) => name);

test("a request's variables are gone from the mailbox with its answer, and it can still be listed", async () => {
  const site = await newSite();
  await site.start();
  expect((await site.sh("exit 3", ["-e", `PLAIN=${VALUE}`])).exitCode).toBe(3);
  expect((await site.ask({ argv: [], env: { PLAIN: VALUE } })).error).toBe("invalid_request");
  await (await (await connectTo(site)).open({ env: { PLAIN: VALUE } })).close();
  expect(filesWithValue(site)).toEqual([]);
  const [first] = JSON.parse((await site.cli(["ps", "--all", "--json"])).stdout);
  expect(first).toMatchObject({ n: 0, op: "run", exit: 3, argv: ["sh", "-c", "exit 3"] });
});

test("they are gone too when the watcher dies, by the launcher's hand or the next watcher's", async () => {
  const site = await newSite();
  await site.start();
  const launch = site.sh("echo up; exec sleep 600", ["-e", `PLAIN=${VALUE}`]);
  await site.printed(0, "up");
  const byHand = site.send({ argv: ["sh", "-c", "echo up; exec sleep 600"], env: { PLAIN: VALUE } });
  await site.printed(byHand, "up");
  await site.watcher.stop("SIGKILL");
  expect((await launch).exitCode).toBe(125);
  expect(filesWithValue(site)).toEqual([`req-${byHand}.json`]);
  await site.start();
  expect(filesWithValue(site)).toEqual([]);
});

test.for([
  ["755", "700"],
  ["775", "700"],
  ["750", "700"],
  ["770", "770"],
  ["777", "777"],
  ["2775", "2770"],
])("a mailbox of mode %s is served with mode %s", async ([given, served]) => {
  const site = await newSite();
  chmodSync(site.mailbox, given);
  await site.start();
  expect((statSync(site.mailbox).mode & 0o7777).toString(8)).toBe(served);
});
