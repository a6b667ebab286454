import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { newSite, skipAll } from "../rig/suites.js";
import { FIRST_COMMIT, repository, shell } from "./rig.js";

skipAll(noDocker());

const WITH_OTHER = `${FIRST_COMMIT}; git worktree add -q ../other`;
const DIVERGE = "git update-ref refs/heads/other $(git commit-tree -p HEAD -m forced HEAD^{tree}); printf own >&2";
const TOLD = /postern: "other" is checked out in another work tree.* at refs\/postern\/diverged\/other-\w+\n/g;

/** Returns what gives the text of all the chunks that the CLI has loaded since. */
function spyOnCode({ dir, env }) {
  const [spy, code] = ["spy.cjs", "loaded"].map((name) => join(dir, name));
  writeFileSync(
    spy,
    `const fs = require("node:fs"), read = fs.readFileSync;
    fs.readFileSync = (path, ...rest) => {
      if (/dist.[^/]+[.]js$/.test(path)) fs.appendFileSync(${JSON.stringify(code)}, read(path));
      return read(path, ...rest);
    };`,
  );
  env.NODE_OPTIONS = `--require ${spy}`;
  return () => readFileSync(code, "utf8");
}

test("a launcher is told once where its work was set aside, and loads neither git's code nor zod", async () => {
  const site = await newSite("docker");
  await shell(site.workspace)(WITH_OTHER);
  await site.start([], { warm: 0 });
  const env = {};
  const loaded = spyOnCode({ dir: site.dir, env });
  const { stderr, exitCode } = await site.sh(DIVERGE, [], { env });
  expect([exitCode, stderr.match(TOLD)?.length]).toEqual([125, 1]);
  expect(stderr.replace(TOLD, "")).toMatch(/^own\s*postern: .*did not come home\n$/);
  expect((await site.sh("true")).stderr).toBe("");
  expect([/outBytes/.test(loaded()), /ZodError|refs\/postern|GitFiles/.test(loaded())]).toEqual([true, false]);
});

test("postern run says it once too", async () => {
  const { inside } = await repository(WITH_OTHER);
  expect((await inside(DIVERGE)).stderr.match(TOLD)).toHaveLength(1);
});
