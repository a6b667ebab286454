import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import tar from "tar-stream";
import { expect, onTestFinished, test } from "vitest";
import { Cleanup, scratch } from "../../../test/rig/scratch.js";
import { packFolder, saveFile, unpackInto } from "../src/index.ts";

function folderWith(script) {
  const cleanup = new Cleanup();
  onTestFinished(() => cleanup.run());
  const dir = scratch(cleanup);
  execFileSync("sh", ["-ec", script], { cwd: dir, stdio: "pipe" });
  return dir;
}

test("no git folder's config or hooks are unpacked, whatever it is called, and other folders keep theirs", async () => {
  const dir = folderWith(
    "git init -q a/one; git init -q --bare a/two; mkdir a/hooks; echo text | tee a/HEAD a/config a/hooks/x",
  );
  const omitted = new Set();
  await unpackInto(join(dir, "b"), packFolder(join(dir, "a")), { omit: (path) => omitted.add(path) });
  expect([...omitted]).toEqual(["one/.git/config", "one/.git/hooks", "two/config", "two/hooks"]);
  const there = (path) => existsSync(join(dir, "b", path));
  expect([...omitted, "two/HEAD", "config", "hooks/x"].filter(there)).toEqual(["two/HEAD", "config", "hooks/x"]);
});

test("a HEAD that comes after a config is refused", async () => {
  const [dir, pack] = [folderWith("true"), tar.pack()];
  pack.entry({ name: "config" }, "[core]");
  pack.entry({ name: "HEAD" }, "ref: refs/heads/main");
  pack.finalize();
  await expect(unpackInto(dir, pack, { omit() {} })).rejects.toMatchObject({ code: "path_refused" });
  expect(existsSync(join(dir, "HEAD"))).toBe(false);
});

test("one file is not saved as a git folder's config or hook", async () => {
  const dir = folderWith("git init -q --bare .");
  for (const name of ["config", "hooks/post-update"]) {
    const saving = saveFile({ root: join(dir, name), names: [] }, { mode: 0o755, mtime: new Date() }, ["new"]);
    await expect(saving).rejects.toMatchObject({ code: "path_refused" });
  }
  expect(readFileSync(join(dir, "config"), "utf8")).toContain("bare");
});
