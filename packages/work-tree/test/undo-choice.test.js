import { join } from "node:path";
import { expect, test } from "vitest";
import { Recording } from "../src/history/recording.ts";
import { Records } from "../src/index.ts";
import { newFolders } from "./two-folders.js";

test("undo in a repository with no record does not take back a run of the folder that holds it", async () => {
  const { workspace, user, run, undo, records } = newFolders({ a: "1\n" });
  await run("echo 2 >a");
  user("git init -q inner");
  const [{ id }, inner] = [records().runs()[0], join(workspace, "inner")];
  await expect(undo({ workspace: inner })).rejects.toThrow(new RegExp(`no run is recorded for .*inner.*--run ${id}`));
  expect(user("cat a")).toBe("2\n");
  await undo({ workspace: inner, run: id });
  expect(user("cat a")).toBe("1\n");
});

test("undo does not take an older run for the last, which was in a subfolder", async () => {
  const { workspace, user, run, undo, records } = newFolders({ a: "1\n", "src/b": "" });
  await run("echo 2 >a");
  const [{ id, endedAt }, src] = [records().runs()[0], join(workspace, "src")];
  Recording.begin(Records.of(src), { kind: "run", command: "x", workspace: src, tree: src, startedAt: endedAt + 1 });
  await expect(undo()).rejects.toThrow(new RegExp(`the last run was in .*src.*--run ${id}`));
  expect(user("cat a")).toBe("2\n");
});
