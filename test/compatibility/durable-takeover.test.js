import { join } from "node:path";
import { expect, test } from "vitest";
import { COMMIT, FIRST_COMMIT, STATE, shell } from "../git/rig.js";
import { gate } from "../rig/durable.js";
import { noDocker } from "../rig/engines.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { newTree } from "../work-tree/rig.js";
import { buildCommit, lacksCommit } from "./earlier-commit.js";

/** Its sandboxes mount the user's own folder. */
const RELEASED = "8def974";

skipAll(noDocker() ?? lacksCommit(RELEASED));

test("a running durable sandbox that has no copy is taken over, and its commit comes home", async () => {
  const { site, user } = await newTree();
  const sh = shell(site.workspace, { HOME: site.dir });
  await sh(`${FIRST_COMMIT}; git config user.name A; git config user.email a@example.com`);
  site.processOptions = { cli: join(await buildCommit(testCleanup(), RELEASED), "dist/cli.js") };
  await site.start();
  const n = site.send({ argv: ["sh", "-c", `echo up; ${gate("go")}; rm go; ${COMMIT}; echo on`], durable: true });
  await site.printed(n, "up");
  await site.watcher.stop();

  site.processOptions = {};
  await site.start();
  user.write("go");
  expect(await site.answer(n)).toMatchObject({ exit: 0, out: "up\non\n" });
  expect(await sh(STATE)).toBe("inside");
  expect((await site.sh(`${STATE}; cat file`)).stdout).toBe("inside\none\ntwo\n");
}, 600_000);
