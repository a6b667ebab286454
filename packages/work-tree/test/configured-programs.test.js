import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterEach, describe, expect, test, vi } from "vitest";
import { noCurrentGit, WITH_CURRENT_GIT } from "../../../test/git/rig.js";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { Git } from "../src/index.ts";
import { twoSides } from "./two-sides.js";

afterEach(() => vi.unstubAllEnvs());

describe.for(["the machine's git", "a current git"])("with %s", (which) => {
  test("Postern runs no hook, filter or monitor that the user's config names", async ({ skip }) => {
    if (which === "a current git") {
      skip(Boolean(noCurrentGit()), noCurrentGit());
      vi.stubEnv("XDG_STATE_HOME", scratch(testCleanup()));
      vi.stubEnv("PATH", WITH_CURRENT_GIT.PATH);
    }
    const ran = scratch(testCleanup());
    const { dir, user, sandbox, settle } = await twoSides();
    user(`echo '* filter=a=b.C' >.git/info/attributes
      git config filter.a=b.C.clean 'touch ${ran}/filter; cat'; git config filter.a=b.C.required true
      git config core.fsmonitor 'touch ${ran}/monitor; false'
      git config hook.a=b.C.command 'touch ${ran}/hook; true'
      for event in reference-transaction post-index-change; do git config --add hook.a=b.C.event $event; done`);
    sandbox("git commit -q --allow-empty -m inside");
    await settle();
    const git = new Git({ gitDir: join(dir, "work/.git"), workTree: join(dir, "work"), userConfig: true });
    user("echo two >file");
    await git.text(["update-index", "file"]);
    expect(await git.text(["rev-list", "--count", "HEAD"])).toBe("2");
    expect(readdirSync(ran)).toEqual([]);

    if (which !== "a current git") return;
    await execa("git", ["branch", "own"], { cwd: join(dir, "work") });
    expect(existsSync(join(ran, "hook"))).toBe(true);
  });
});
