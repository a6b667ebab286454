import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Cleanup, scratch } from "../../../test/rig/scratch.js";
import { diffRun } from "../../work-tree/src/history/diff.ts";
import { undoRun } from "../../work-tree/src/history/undo.ts";
import { listRuns } from "../src/review/recorded-runs.ts";
import { beginRun, endRun } from "../src/review/recording.ts";
import { Store } from "../src/review/store.ts";
import { expireSnapshots, listSnapshots, removeSnapshots } from "../src/review/stores.ts";

const INIT = "git init -qb main; git config user.name A; git config user.email a@example.test";
const REPOSITORY = `${INIT}; echo one >a; echo one >b; git add .; git commit -qm First`;
const GIT_STATE = "git status --porcelain=v2 --branch; git ls-files --stage; git for-each-ref refs/heads";

/** A work tree in which a shell script stands for the sandbox. */
function newTree(setUp = "true") {
  const cleanup = new Cleanup();
  const dir = scratch(cleanup);
  vi.stubEnv("XDG_STATE_HOME", join(dir, "state"));
  onTestFinished(() => cleanup.run().finally(vi.unstubAllEnvs));
  const workspace = join(dir, "work");
  mkdirSync(workspace);
  const env = { ...process.env, GIT_CONFIG_GLOBAL: "/dev/null" };
  const sh = (script) => execFileSync("sh", ["-ec", script], { cwd: workspace, encoding: "utf8", env, stdio: "pipe" });
  sh(setUp);
  const gitDir = existsSync(join(workspace, ".git")) ? join(workspace, ".git") : undefined;
  const begin = async (facts) => (await beginRun({ command: "sh", workspace, tree: workspace, gitDir, ...facts })).run;
  async function run(script, facts) {
    const begun = await begin(facts);
    sh(script);
    return endRun(begun);
  }
  const undo = (options) => undoRun({ workspace, ...options });
  const diff = async (options) =>
    [...(await diffRun({ workspace, ...options })).lines].map(({ text }) => `${text}\n`).join("");
  return { dir, workspace, sh, begin, run, undo, diff };
}

describe("the closing lines", () => {
  test("name the files, the commits and what the host may run", async () => {
    const { run } = newTree(`${REPOSITORY}; mkdir p q; echo '{"scripts":{}}' | tee p/package.json >q/package.json`);
    const { summary } = await run(`
      rm b; git commit -qam Second; mkdir node_modules .vscode; touch .vscode/tasks.json
      echo '{"scripts":{"prepare":"x"}}' >p/package.json; echo '{"version":"2"}' >q/package.json`);
    expect(summary).toEqual([
      "1 added: .vscode/tasks.json",
      "2 changed: p/package.json, q/package.json",
      "1 deleted: b",
      "not recorded: node_modules/ (added)",
      '1 commit on main: "Second"',
      "your machine may run these, so read them first: .vscode/tasks.json, p/package.json",
    ]);
  });

  test("and the diff spell out what would steer a terminal", async () => {
    const { run, diff, undo } = newTree(REPOSITORY);
    const { summary } = await run(
      String.raw`t=$(printf 'x\033[2J\r\302\233\342\200\256y'); echo "$t" >"$t"; git add .; git commit -qm "$t"`,
    );
    const printed = [...summary, await diff(), await diff({ stat: true }), ...(await undo()).lines].join("\n");
    expect(printed).toContain(String.raw`+x\x1b[2J\x0d\u009b\u202ey`);
    expect(printed.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  });

  test("say when another run shared the tree", async () => {
    const { begin, sh } = newTree();
    const runs = await Promise.all([begin({ name: "one" }), begin({ name: "two" })]);
    sh("touch file");
    const [one, two] = await Promise.all(runs.map(endRun));
    expect([one.summary.at(-1), two.summary.at(-1)]).toEqual(
      ["(two)", "(one)"].map((name) => expect.stringContaining(name)),
    );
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
    sh(`git apply <<'PATCH'\n${patch}PATCH`);
    expect(sh(state)).toBe(wanted);
  });

  test("shows a run that is still going, which undo refuses", async () => {
    const { begin, sh, diff, undo } = newTree();
    await begin({ name: "busy" });
    sh(String.raw`printf 'a\0b' >data`);
    expect(await diff({ stat: true })).toBe("added    data  binary\n1 path, +0 -0\n");
    await expect(undo()).rejects.toThrow("run busy is still going");
  });

  test.for([
    [{ paths: ["../other"] }, "is outside the work tree"],
    [{ paths: ["typo"] }, 'did not change "typo"'],
    [{ paths: [""] }, "a path is empty"],
    [{ run: "nothing" }, "see postern diff --list"],
    [{ workspace: "/nonexistent" }, "with --agent or --snapshot"],
  ])("and undo refuse %j", async ([options, cause]) => {
    const { run, diff, undo, sh } = newTree();
    await run("touch file");
    for (const command of [diff, undo]) await expect(command(options)).rejects.toThrow(cause);
    expect(sh("ls")).toBe("file\n");
  });
});

describe("undo", () => {
  test.for([
    ["commits over staged work", "echo staged >a; git add a; echo more >>a", "echo two >b; git commit -qam Second"],
    ["a new branch", "true", "git switch -qc fix; git rm -q a; git commit -qm Second"],
    ["a rewritten commit", "true", "git commit -q --amend -m Other"],
    ["a renamed branch", "true", "git branch -m other"],
    ["commits on a detached HEAD", "git switch -q --detach", "git rm -q a; git commit -qm Second"],
    ["a first commit", "git update-ref -d HEAD; git rm -rq --cached .", "git add .; git commit -qm First"],
  ])("takes back %s, and can itself be undone", async ([, setUp, script]) => {
    const { run, undo, sh } = newTree(`${REPOSITORY}; ${setUp}`);
    const before = sh(GIT_STATE);
    await run(script);
    const after = sh(GIT_STATE);
    expect([(await undo()).refusals, sh(GIT_STATE)]).toEqual([[], before]);
    expect((await undo()).lines).toEqual([expect.stringContaining("already undone")]);
    expect([(await undo({ redo: true })).refusals, sh(GIT_STATE)]).toEqual([[], after]);
  });

  test("keeps the undone commits from git's garbage collection", async () => {
    const { run, undo, sh } = newTree(REPOSITORY);
    await run("git switch -qc fix; git commit -q --allow-empty -m Second");
    await undo();
    sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    await undo({ redo: true });
    expect(sh("git log -1 --format=%s")).toBe("Second\n");
  });

  test("refuses by name a file and a branch that changed again, and takes back the rest", async () => {
    const { run, undo, sh } = newTree(REPOSITORY);
    await run("echo two | tee a >b; git commit -qam Second");
    sh("echo mine >a; git commit -qam Mine");
    expect((await undo()).refusals).toEqual([
      "left a alone: it was changed again since",
      "left main alone: it has moved again since",
    ]);
    expect(sh("cat a b; git log -1 --format=%s")).toBe("mine\none\nMine\n");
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
    expect(sh("ls a sub/deep; git log -1 --format=%s")).toBe("a\n\nsub/deep:\nx\nSecond\n");
  });

  test("leaves new bulk and the folder around it, and calls that no failure", async () => {
    const { run, undo, sh } = newTree();
    await run("mkdir -p tool/__pycache__; touch tool/main.py tool/__pycache__/main.pyc");
    const lines = expect.arrayContaining(["not recorded, so left as it is: tool/__pycache__/"]);
    expect([await undo(), sh("ls tool")]).toEqual([{ lines, refusals: [] }, "__pycache__\n"]);
  });

  test("reaches an earlier run by its name", async () => {
    const { run, undo, sh } = newTree();
    await run("touch first", { name: "early" });
    await run("touch second");
    await undo({ run: "early" });
    expect(sh("ls")).toBe("second\n");
  });
});

describe("the store", () => {
  const holds = (sh, text) => sh(`grep -rl ${text} ../state || true`) !== "";

  test("is closed to other users", async () => {
    const { workspace, run } = newTree("echo secret >.env");
    await run("true");
    const { path } = Store.of(workspace);
    const modes = ["..", ".", ...readdirSync(path, { recursive: true })].map(
      (name) => statSync(join(path, name)).mode & 0o77,
    );
    expect(new Set(modes)).toEqual(new Set([0]));
  });

  test("keeps the last 20 runs, and no copy that only older ones needed", async () => {
    const { workspace, run, undo, sh } = newTree("echo oldest-secret >file; echo steady >kept");
    for (let n = 0; n < 20; n++) await run(`echo ${n} >file`);
    await run("rm kept");
    await expireSnapshots();
    expect([(await listRuns({ workspace })).length, holds(sh, "oldest-secret")]).toEqual([20, false]);
    await undo();
    expect(sh("cat kept")).toBe("steady\n");
  });

  test("forgets a work tree after two weeks, but not while a run goes on there", async () => {
    const { workspace, begin } = newTree("touch file");
    const [store, long] = [Store.of(workspace), Date.now() - 15 * 24 * 3600 * 1000];
    const running = { ...(await begin()), startedAt: long };
    store.save(running);
    await expireSnapshots();
    expect(await removeSnapshots(store.path)).toBe(false);
    expect(listSnapshots()).toMatchObject([{ workspace, runs: 1, inUse: true }]);
    store.save({ ...(await endRun(running)), endedAt: long });
    await expireSnapshots();
    expect(listSnapshots()).toEqual([]);
  });
});
