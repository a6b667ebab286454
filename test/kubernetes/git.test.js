import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { COMMIT, FIRST_COMMIT, STATE, shell } from "../git/rig.js";
import { newSite } from "../rig/suites.js";
import { filesHolding } from "../run/project.js";

test("a pod commits through a git folder of its own, hidden paths are absent, and no ownership changes", async () => {
  const site = await newSite("kubernetes");
  const user = shell(site.workspace, { HOME: site.dir }, { uid: 1000, gid: 1000 });
  await user(`${FIRST_COMMIT}; mkdir keys; echo secret | tee keys/a >.env; git add .; git commit -qm keys`);
  writeFileSync(join(site.workspace, "roots"), "");
  await site.start([], { warm: 0, hide: [".env", "keys"], profiles: { look: { readOnlyWorkspace: true } } });
  const script = `ls -d .env keys 2>&-; git config core.fsmonitor false; mv .git moved || ${COMMIT}`;
  expect(await site.sh(script)).toMatchObject({ exitCode: 0, stdout: "" });
  expect(await user(`${STATE}; git config core.fsmonitor || cat .env`)).toBe("inside\n?? roots\nsecret");

  expect(await filesHolding("secret", join(site.root, "copies"))).toEqual([]);

  expect((await site.sh(COMMIT, ["--branch", "side"])).exitCode).toBe(0);
  expect(await user("git rev-list --count main..side")).toBe("1");
  const looked = await site.sh("git log -1 --format=%s; touch x .git/x", ["--profile", "look"]);
  expect(looked).toMatchObject({ stdout: "inside\n", stderr: expect.stringMatching(/Read-only.*\n.*Read-only/) });
  expect(statSync(join(site.workspace, "roots"))).toMatchObject({ uid: 0, gid: 0 });
});
