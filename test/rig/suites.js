import { afterAll, beforeAll, beforeEach, describe, onTestFinished } from "vitest";
import { Cleanup } from "./scratch.js";
import { Site } from "./site.js";

const NAMES = (process.env.TEST_GROUNDS || "local,docker,busybox,podman,no-events,non-root").split(",");

/**
 * A ground is somewhere that a watcher can run. Its file under grounds/ exports `isolated`, `hasNode`, `skip()` (why it
 * cannot be used here) and `prepare(site, cleanup)`.
 */
export const loadGround = async (name) => ({ name, ...(await import(`./grounds/${name}.js`)) });

const grounds = await Promise.all(NAMES.map(loadGround));

/** Inside a `describe`: shows each of its tests as skipped for this reason, if there is one. */
export function skipAll(reason) {
  beforeEach(({ skip }) => skip(Boolean(reason), reason));
}

/** What to undo when the current test ends. */
export function testCleanup() {
  const cleanup = new Cleanup();
  onTestFinished(() => cleanup.run(), 120_000);
  return cleanup;
}

/** A site of the current test's own, with no watcher yet. */
export async function newSite(groundName = "local", prefix = undefined) {
  const cleanup = testCleanup();
  const site = new Site(cleanup, prefix);
  await (await loadGround(groundName)).prepare(site, cleanup);
  return site;
}

/** Declares the same tests for every ground. They share one running watcher, which `site()` gives. */
export function onEveryGround(title, declare, { flags, config } = {}) {
  describe.for(grounds)(`${title} on $name`, (ground) => {
    const reason = ground.skip();
    const cleanup = new Cleanup();
    let site;
    skipAll(reason);
    beforeAll(async () => {
      if (reason) return;
      site = new Site(cleanup);
      await ground.prepare(site, cleanup);
      await site.start(flags, config);
    });
    afterAll(() => cleanup.run());
    declare(() => site, ground);
  });
}
