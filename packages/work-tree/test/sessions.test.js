import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readOpenRecord } from "../src/copies/about.ts";
import { listCopies, WorkTree } from "../src/index.ts";
import { newFolders, POLICY } from "./two-folders.js";

const NEED = { policy: POLICY, group: "", temporary: false };

function newTree(settings) {
  const { dir, workspace } = newFolders();
  const [root, told] = [join(dir, "root"), []];
  const owner = { uid: process.getuid(), gid: process.getgid() };
  const usual = { workspace, root, workPath: "/work", owner, protectGit: true, orphanMs: 600_000, mostCheckouts: 0 };
  const tree = new WorkTree({ ...usual, ...settings, notice: (text) => told.push(text) });
  onTestFinished(() => tree.close());
  return { tree, root, told, sh: (script) => execFileSync("sh", ["-ec", script], { cwd: workspace }) };
}

test("in a shared tree, the next sandbox waits for the end of one that made the repository, and can commit", async () => {
  const { tree, told, sh } = newTree({ shared: true });
  const session = await tree.enter(await tree.viewFor(NEED), NEED, { rejoined: false, durable: false });
  sh("git init -q");
  const left = session.leave(new Promise(setImmediate));
  const next = await tree.viewFor(NEED);
  await left;
  expect([told, next.covers]).toEqual([[], [expect.objectContaining({ path: ".git", writable: true })]]);
});

test("a durable sandbox that is refused leaves its copy free", async () => {
  const { tree, root, sh } = newTree({ shared: false });
  sh("touch target; ln -s target link");
  const need = { ...NEED, policy: { ...POLICY, hide: ["link"] } };
  await expect(tree.enter(await tree.viewFor(need), need, { rejoined: false, durable: true })).rejects.toThrow("link");
  await tree.close();
  expect(listCopies(root)).toEqual([expect.objectContaining({ inUse: false })]);
});

test.for([16, 4096])("a copy still works after a power cut has left %i zeros for its open record", async (size) => {
  const { dir, workspace, folder, run, newCopy } = newFolders();
  await run("echo 1 >a");
  writeFileSync(join(folder, "record.json"), Buffer.alloc(size));
  const isUnfinished = () => listCopies(join(dir, "root"))[0].unfinished;
  await run("echo 2 >a");
  expect([readFileSync(join(workspace, "a"), "utf8"), isUnfinished()]).toEqual(["2\n", false]);
  const copy = newCopy();
  onTestFinished(() => copy.close());
  const { id } = copy.recorder.current();
  expect(readOpenRecord(folder)).toBe(id);
});
