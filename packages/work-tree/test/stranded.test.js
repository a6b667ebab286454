import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { newFolders } from "./two-folders.js";

const IS_ROOT = process.getuid() === 0;
/** Root's sync may do what the tree's owner may, so there the folder changes hands. */
const lock = (folder, mode) => (IS_ROOT ? `chown 1:1 ${folder}` : `chmod ${mode} ${folder}`);
const unlock = (folder, mode) => (IS_ROOT ? `chown 0:0 ${folder}` : `chmod ${mode} ${folder}`);

test("work in a folder that the user's side cannot read fails its run, and comes home with the next", async () => {
  const { user, sandbox, begin, run, said } = newFolders({ "src/a": "1\n", "same/a": "1\n" });
  user("chmod 700 src same; touch -t 202001010000 same/a");
  const { end } = await begin();
  user(`${lock("src", "000")}; ${lock("same", "000")}`);
  sandbox("echo 2 >src/a");
  await end();
  const failures = said().filter((text) => text.startsWith("FAILS"));
  user(`${unlock("src", "700")}; ${unlock("same", "700")}`);
  expect(await run("cat src/a")).toBe("2\n");
  expect(user("cat src/a")).toBe("2\n");
  expect(failures).toEqual([expect.stringMatching(/^FAILS src could not come home/)]);
});

test("each command whose work cannot come home fails, also at a path that was named before", async ({ skip }) => {
  skip(!IS_ROOT, "only root can give a folder away");
  const { user, sandbox, begin, said } = newFolders({ "src/a": "1\n" });
  const { copy } = await begin();
  user("chown 1:1 src");
  sandbox("echo 2 >src/a");
  const failures = async (script) => {
    said();
    sandbox(script);
    await copy.settle("copy");
    return said().filter((text) => /^FAILS.*src\/a/.test(text)).length;
  };
  expect([await failures("true"), await failures("true"), await failures("echo 33 >src/a")]).toEqual([1, 0, 1]);
});

test("a work tree that is replaced by an older backup is scanned whole", async () => {
  const { user, run } = newFolders({ "src/a": "1\n" });
  user("cp -a ../project ../backup; sleep 0.3");
  await run("echo 2 >src/a; sleep 0.3");
  await run("sleep 0.3");
  user("cd ..; mv project spoilt; mv backup project");
  expect(await run("cat src/a")).toBe("1\n");
});

test("a sandbox's linked worktree is named, and outlasts the user's removal of the empty folder around it", async () => {
  const { tree, user, run, said } = newFolders({ a: "1" });
  await run("mkdir -p trees/f; echo 'gitdir: /work/.git/worktrees/f' >trees/f/.git; echo 1 >trees/f/uncommitted");
  const told = said();
  user("rmdir trees");
  await run("true");
  expect(fs.existsSync(join(tree, "trees/f/uncommitted"))).toBe(true);
  expect(told).toEqual([expect.stringMatching(/^only commits come home from .* trees\/f/)]);
});
