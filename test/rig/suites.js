import { afterAll, beforeAll, beforeEach, describe, onTestFinished } from "vitest";
import { Cleanup } from "./scratch.js";
import { Site } from "./site.js";

const NAMES = (
  process.env.TEST_PLATFORMS || "local,docker,native,native-host,podman,no-events,non-root,portable"
).split(",");

/**
 * A platform is somewhere that a watcher can run. Its file under platforms/ exports `isolated`, `hasNode`, `skip()` (why it
 * cannot be used here) and `prepare(site, cleanup)`. The titles in its `needless` run only when TEST_PLATFORMS names it.
 */
export const loadPlatform = async (name) => ({ name, ...(await import(`./platforms/${name}.js`)) });

const platforms = await Promise.all(NAMES.map(loadPlatform));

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
export async function newSite(platformName = "local", prefix = undefined) {
  const cleanup = testCleanup();
  const site = new Site(cleanup, prefix);
  await (await loadPlatform(platformName)).prepare(site, cleanup);
  return site;
}

/** The same, but the test is shown as skipped where the platform cannot be used. `skip` is from the test's context. */
export async function newSiteOrSkip(platformName, skip) {
  const reason = (await loadPlatform(platformName)).skip();
  skip(Boolean(reason), reason);
  return newSite(platformName);
}

/** Declares the same tests for every platform. They share one running watcher, which `site()` gives. */
export function onEveryPlatform(title, declare, { flags, config } = {}) {
  const needed = platforms.filter(({ needless }) => process.env.TEST_PLATFORMS || !needless?.includes(title));
  describe.for(needed)(`${title} on $name`, (platform) => {
    const reason = platform.skip();
    const cleanup = new Cleanup();
    let site;
    skipAll(reason);
    beforeAll(async () => {
      if (reason) return;
      site = new Site(cleanup);
      await platform.prepare(site, cleanup);
      await site.start(flags, config);
    });
    afterAll(() => cleanup.run());
    declare(() => site, platform);
  });
}
