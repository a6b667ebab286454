import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { changesOfSession, expireRecords, listRecords, listRuns, removeRecords } from "../src/index.ts";
import { newProject } from "./with-git.js";

const INIT = "git init -qb main; git config user.name A; git config user.email a@example.test";
const REPOSITORY = `${INIT}; echo one >a; echo one >b; git add .; git commit -qm First`;
const GIT_STATE = "git status --porcelain=v2 --branch; git ls-files --stage; git for-each-ref refs/heads refs/tags";

function newTree(setUp = "true") {
  const project = newProject(setUp);
  return { ...project, sh: project.user };
}

describe("the closing lines", () => {
  test("name the files, the commits and what the host may run", async () => {
    const { run } = newTree(`${REPOSITORY}; mkdir p q; echo '{"scripts":{}}' | tee p/package.json >q/package.json`);
    const { summary } = await run(`
      rm b; git commit -qam Second; touch Makefile
      echo '{"scripts":{"prepare":"x"}}' >p/package.json; echo '{"version":"2"}' >q/package.json`);
    expect(summary).toEqual([
      "1 added: Makefile",
      "2 changed: p/package.json, q/package.json",
      "1 deleted: b",
      '1 commit on main: "Second"',
      "your machine may run these, so read them first: Makefile, p/package.json",
    ]);
  });

  test("and the diff spell out what would steer a terminal", async () => {
    const { run, diff, undo } = newTree(REPOSITORY);
    const { summary } = await run(
      String.raw`t=$(printf 'x\033[2J\r\302\233\342\200\256y'); echo "$t" >"$t"; git add .; git commit -qm "$t"`,
    );
    const printed = [...summary, await diff(), await diff({ stat: true }), ...(await undo()).lines].join("");
    expect(printed).toContain(String.raw`+x\x1b[2J\x0d\u009b\u202ey`);
    expect(printed.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  });

  test("have only the run's own changes when another shared the tree, and go with its session", async () => {
    const { begin, workspace } = newTree();
    const runs = [await begin({ subject: { session: "one" } }), await begin({ subject: { session: "two" } })];
    for (const [n, { step }] of runs.entries()) await step(`touch file${n}`);
    for (const { end } of runs) await end();
    expect(["one", "two"].map((name) => changesOfSession(workspace, name))).toEqual([
      ["1 added: file0"],
      ["1 added: file1"],
    ]);
  });
});

describe("diff", () => {
  test("is a patch that git applies", async () => {
    const { run, diff, undo, sh } = newTree(
      String.raw`${INIT}; seq 3000 >long; seq 30 >short; printf 'a\r\n\tb\r\n' >'c d'; echo x >kind; echo x >gone`,
    );
    await run(String.raw`
      seq 5000 9000 >long; sed -i '2d;28s/$/é/' short; printf 'a\r\n\tc' >'c d'; chmod +x short
      rm kind gone; ln -s short kind; touch empty`);
    const state = "git add -A; git write-tree";
    const [patch, wanted] = [await diff(), sh(state)];
    await undo();
    sh(`git apply <<'PATCH'\n${patch}\nPATCH`);
    expect(sh(state)).toBe(wanted);
  });

  test("shows a run that is still going, which undo refuses", async () => {
    const { begin, diff, undo } = newTree();
    await (await begin({ subject: { name: "busy" } })).step(String.raw`printf 'a\0b' >data`);
    expect(await diff({ stat: true })).toBe("added    data  binary\n1 path, +0 -0");
    await expect(undo()).rejects.toThrow("run busy is still going");
  });

  test.for([
    [{ paths: ["../other"] }, "is outside the work tree"],
    [{ paths: ["typo"] }, 'did not change "typo"'],
    [{ paths: [""] }, "a path is empty"],
    [{ run: "nothing" }, "see postern diff --list"],
    [{ workspace: "/nonexistent" }, "no run is recorded"],
  ])("and undo refuse %j", async ([options, cause]) => {
    const { run, diff, undo, sh } = newTree();
    await run("touch file");
    for (const command of [diff, undo]) await expect(command(options)).rejects.toThrow(cause);
    expect(sh("ls")).toBe("file");
  });
});

describe("undo", () => {
  test.for([
    ["commits over staged work", "echo staged >a; git add a; echo more >>a", "echo two >b; git commit -qam Second"],
    ["a new branch", "true", "git switch -qc fix; git rm -q a; git commit -qm Second"],
    ["a rewritten commit", "true", "git commit -q --amend -m Other"],
    ["a tag and a staged file", "true", "git tag -am Note v1; echo new >c; git add c"],
    ["commits on a detached HEAD", "git switch -q --detach", "git rm -q a; git commit -qm Second"],
    ["a first commit", "git update-ref -d HEAD; git rm -rq --cached .", "git add .; git commit -qm First"],
  ])("takes back %s, and can itself be undone", async ([, setUp, script]) => {
    const { run, sees, undo, sh } = newTree(`${REPOSITORY}; ${setUp}`);
    const before = sh(GIT_STATE);
    await run(script);
    const after = sh(GIT_STATE);
    expect([(await undo()).refusals, sh(GIT_STATE)]).toEqual([[], before]);
    expect(await sees(GIT_STATE)).toBe(before);
    expect((await undo()).lines).toEqual([expect.stringContaining("already undone")]);
    expect([(await undo({ redo: true })).refusals, sh(GIT_STATE)]).toEqual([[], after]);
  });

  test("keeps the undone commits from git's garbage collection", async () => {
    const { run, undo, sh } = newTree(REPOSITORY);
    await run("git switch -qc fix; git commit -q --allow-empty -m Second");
    await undo();
    sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    await undo({ redo: true });
    expect(sh("git log -1 --format=%s")).toBe("Second");
  });

  test("refuses by name a file and a branch that changed again, and takes back the rest", async () => {
    const { run, undo, sh } = newTree(REPOSITORY);
    await run("echo two | tee a >b; git commit -qam Second");
    sh("echo mine >a; git commit -qam Mine");
    expect((await undo()).refusals).toEqual([
      "left a alone: it was changed again since",
      "left main alone: it has moved again since",
    ]);
    expect(sh("cat a b; git log -1 --format=%s")).toBe("mine\none\nMine");
  });

  test("runs no filter or hook that the work tree names", async () => {
    const { dir, run, undo, sh } = newTree(REPOSITORY);
    await run(
      `echo '* filter=x' >.gitattributes; git commit -q --allow-empty -m Second; git add .; touch -d tomorrow a`,
    );
    sh(`git add a; git config filter.x.clean 'touch ${dir}/ran; cat'; git config core.hooksPath ${dir}`);
    sh("printf '#!/bin/sh\\ntouch $(dirname $0)/ran' >../reference-transaction; chmod +x ../reference-transaction");
    expect([(await undo()).refusals, existsSync(join(dir, "ran"))]).toEqual([[], false]);
  });

  test("with paths, from a subfolder, takes back only those and leaves the branch", async () => {
    const { workspace, run, undo, sh } = newTree(`${REPOSITORY}; mkdir -p sub/deep; touch sub/deep/x sub/deep/y`);
    await run("rm -r sub/deep; git rm -q a; git commit -qm Second");
    await undo({ workspace: join(workspace, "sub"), paths: ["deep/x"] });
    await undo({ workspace: join(workspace, "sub"), paths: ["../a"] });
    expect(sh("ls a sub/deep; git log -1 --format=%s")).toBe("a\n\nsub/deep:\nx\nSecond");
  });

  test("takes back nothing that the user did during the run", async () => {
    const { begin, undo, sh } = newTree(REPOSITORY);
    const { step, end } = await begin();
    await step("echo two >a; git add a; git tag theirs");
    sh("echo mine >b; git add b; git tag mine; git branch side");
    await step("git branch fix");
    await end();
    expect([(await undo()).refusals, sh("git status -s; git tag; git branch")]).toEqual([
      [],
      "M  b\nmine\n* main\n  side",
    ]);
  });

  test("reaches an earlier run by its name", async () => {
    const { run, undo, sh } = newTree();
    await run("touch first", { subject: { name: "early" } });
    await run("touch second");
    await undo({ run: "early" });
    expect(sh("ls")).toBe("second");
  });
});

describe("the store", () => {
  const holds = (sh, text) => sh(`grep -rl ${text} ../state || true`) !== "";

  test("is closed to other users", async () => {
    const { records, run } = newTree("echo private >notes");
    await run("rm notes");
    const { path } = records();
    const modes = ["..", ".", ...readdirSync(path, { recursive: true })].map(
      (name) => statSync(join(path, name)).mode & 0o77,
    );
    expect(new Set(modes)).toEqual(new Set([0]));
  });

  test("keeps the last 20 runs, and no copy that only older ones needed", async () => {
    const { workspace, run, undo, sh } = newTree("echo oldest-secret >file; echo steady >kept");
    for (let n = 0; n < 20; n++) await run(`echo ${n} >file`);
    await run("rm kept");
    expireRecords();
    expect([(await listRuns({ workspace }, () => {})).length, holds(sh, "oldest-secret")]).toEqual([20, false]);
    await undo();
    expect(sh("cat kept")).toBe("steady");
  });

  test("forgets a work tree after two weeks, but not while a run goes on there", async () => {
    const { workspace, begin, records } = newTree("touch file");
    const [store, long] = [records(), Date.now() - 15 * 24 * 3600 * 1000];
    const { step, end } = await begin();
    await step("rm file");
    store.save({ ...store.runs()[0], startedAt: long });
    expireRecords();
    expect(removeRecords(store.path)).toBe(false);
    expect(listRecords()).toMatchObject([{ workspace, runs: 1, inUse: true }]);
    await end();
    store.save({ ...store.runs()[0], endedAt: long });
    expireRecords();
    expect(listRecords()).toEqual([]);
  });
});
