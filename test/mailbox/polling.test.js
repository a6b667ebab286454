import { execaSync } from "execa";
import { expect, test } from "vitest";
import { unless } from "../rig/engines.js";
import { newSite } from "../rig/suites.js";

const NO_INSTANCES = 'echo 0 >/proc/sys/user/max_inotify_instances && exec "$@"';
const UNSHARE = ["--user", "--map-root-user", "sh", "-c", NO_INSTANCES, "-"];

test("--poll finds requests at any number, input and done", async () => {
  const site = await newSite();
  await site.start(["--poll"]);
  expect((await site.answer(site.send({ argv: ["echo", "far"] }, 5000))).out).toBe("far\n");
  expect((await site.launch(["cat"], { input: "near" })).stdout).toBe("near");
  await site.cli(["done", "2"]);
  expect(await site.watcher.ended).toBe(2);
});

test("with no inotify instance left, the watcher polls and warns once", async ({ skip }) => {
  const reason = unless(!execaSync("unshare", [...UNSHARE, "true"], { reject: false }).failed, "no user namespaces");
  skip(Boolean(reason), reason);
  const site = await newSite();
  // The limit is lowered in a user namespace of the watcher's own, so the machine's is untouched.
  site.processOptions = { through: ["unshare", ...UNSHARE] };
  await site.start();
  for (const word of ["one", "two"]) expect((await site.ask({ argv: ["echo", word] })).out).toBe(`${word}\n`);
  expect(site.watcher.log.match(/mailbox is polled/g)).toHaveLength(1);
});
