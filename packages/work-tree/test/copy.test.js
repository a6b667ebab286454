import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { unless } from "../../../test/rig/engines.js";
import { findProgram } from "../../../test/rig/programs.js";
import { listing, newFolders, write } from "./two-folders.js";

const read = (...names) => (fs.existsSync(join(...names)) ? fs.readFileSync(join(...names), "utf8") : undefined);
const REPOSITORY =
  "git init -qb main; git config user.name T; git config user.email t@example.test; git add -A; git commit -qm first";

describe("in step", () => {
  test("a copy has the user's bytes, modes, links and times, and no socket or FIFO", async () => {
    const { workspace, tree, user, begin } = newFolders({ "src/a.js": "a", large: Buffer.alloc(3_000_000, "x") });
    user(
      "chmod 751 src/a.js; ln -s src/a.js link; mkdir empty closed; echo c >closed/c; chmod 555 closed; mkfifo pipe",
    );
    user("touch -d 2020-01-02 src/a.js; printf x >\"$(printf 'src/\\377')\"");
    await begin();
    const everything = (top) =>
      user(`cd ${top}; find . ! -type p -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort`);
    expect(everything(tree)).toBe(everything(workspace));
    expect(fs.existsSync(join(tree, "pipe"))).toBe(false);
    expect(fs.statSync(join(tree, "src/a.js"))).toMatchObject({
      mtimeMs: fs.statSync(join(workspace, "src/a.js")).mtimeMs,
      nlink: 1,
    });
  });

  test("a change on either side shows on the other while the sandbox works", async () => {
    const { workspace, tree, begin, user, sandbox } = newFolders({ a: "1" });
    await begin();
    user("mkdir -p new/deep; echo 2 >new/deep/b");
    await expect.poll(() => read(tree, "new/deep/b")).toBe("2\n");
    sandbox("echo 3 >new/deep/b; rm a");
    await expect.poll(() => [read(workspace, "new/deep/b"), read(workspace, "a")]).toEqual(["3\n", undefined]);
    user("rm -r new; mkdir -p new/deep");
    await expect.poll(() => read(tree, "new/deep/b")).toBe(undefined);
    user("echo 4 >new/deep/c");
    await expect.poll(() => read(tree, "new/deep/c")).toBe("4\n");
  });

  test("single changes cross in a folder of many files, whatever their names' case, and an upload's draft does not", async () => {
    const many = Array.from({ length: 200 }, (_, n) => [`many/file-${n}`, `${n}`]);
    const { workspace, tree, begin, user, sandbox } = newFolders(Object.fromEntries(many));
    const { copy } = await begin();
    for (const script of ["echo new >new", "echo upper >NEW", "mv file-1 File-1", "rm new", "echo 7 >7", "echo é >é"]) {
      sandbox(`cd many; ${script}`);
      await copy.settle("copy");
      expect(listing(workspace), script).toEqual(listing(tree));
    }
    user("cd many; mv NEW New; rm file-2");
    await copy.settle("user");
    expect(listing(tree)).toEqual(listing(workspace));
    sandbox("echo half >many/.postern-draft-v10o7p4fmrh");
    await copy.settle("copy");
    expect(read(workspace, "many/.postern-draft-v10o7p4fmrh")).toBe(undefined);
  });

  test("a burst that overflows the kernel's queue of events loses no change", async () => {
    const { workspace, tree, begin, sandbox } = newFolders({ "many/first": "", "quiet/a": "old" });
    const { copy } = await begin();
    const most = Math.min(Number(read("/proc/sys/fs/inotify/max_queued_events") ?? 0), 20_000);
    for (let n = 0; n < most + 10; n++) fs.writeFileSync(join(tree, `many/${n % 2}`), `${n}`);
    sandbox("echo new >quiet/a");
    await copy.settle("copy");
    expect(listing(workspace)).toEqual(listing(tree));
  });

  test("the next run finds all that changed in between, however old its own times are", async () => {
    const files = { "one/deep/a": "1", "two/deep/a": "2", same: "old", gone: "", "node_modules/p/a": "1", ".env": "" };
    const { workspace, tree, user, run, begin } = newFolders(files);
    const policy = { hide: [".env"] };
    // Each run's scan vouches only for what is older than it by a margin.
    const age = (path) => Date.now() - fs.statSync(path).ctimeMs;
    for (const top of [workspace, tree]) {
      await run("true", policy);
      await expect.poll(() => age(top)).toBeGreaterThan(300);
    }
    await run("true", policy);
    user("mv one swap; mv two one; mv swap two; rm gone; chmod 700 two/deep; printf 2 >node_modules/p/a");
    user("cp -p same was; printf new >same; touch -r was same");
    const { copy } = await begin(policy);
    expect({ ...listing(tree), ".env": "file 644 " }).toEqual(listing(workspace));
    expect(copy.hidden()).toEqual([".env"]);
  });

  test("a file that is touched gets the time on the other side, and is no change", async () => {
    const { workspace, user, run, records } = newFolders({ a: "1" });
    user("touch -d 2020-01-02 a");
    await run("touch -d 2021-03-04 a");
    expect(fs.statSync(join(workspace, "a")).mtime.getFullYear()).toBe(2021);
    expect(records().runs()).toEqual([]);
  });

  test("when both change a file the user's stays, the sandbox's is kept, and apply takes it by name", async () => {
    const { workspace, tree, begin, user, sandbox, said, diff, apply, undo } = newFolders({ a: "old\n" });
    const { end } = await begin();
    user("echo mine >a");
    sandbox("echo theirs >a");
    await end();
    expect([read(workspace, "a"), read(tree, "a")]).toEqual(["mine\n", "mine\n"]);
    expect(said()).toEqual([
      expect.stringMatching(/^FAILS the sandbox's a did not come home.*postern apply a takes it/),
    ]);
    expect(await diff()).toMatch(/kept aside[\s\S]*-mine\n\+theirs/);
    await apply();
    expect(read(workspace, "a")).toBe("mine\n");
    await apply({ paths: ["a"] });
    expect(read(workspace, "a")).toBe("theirs\n");
    await undo();
    expect(read(workspace, "a")).toBe("mine\n");
  });

  test("a folder that the sandbox deletes keeps what the user has just put there", async () => {
    const { workspace, tree, begin, user, sandbox } = newFolders({ "d/a": "1" });
    const { end } = await begin();
    user("echo mine >d/b");
    sandbox("rm -r d");
    await end();
    expect([workspace, tree].map((top) => Object.keys(listing(top)))).toEqual([
      ["d", "d/b"],
      ["d", "d/b"],
    ]);
  });

  test("work that is on its way when the user changes branch is kept aside", async () => {
    const { workspace, begin, user, sandbox, said } = newFolders({ a: "main\n", b: "b\n" });
    user(`${REPOSITORY}; git switch -qc other; echo other >a; git commit -qam other; git switch -q main`);
    const { end } = await begin();
    sandbox("echo work >b");
    user("git switch -q other");
    await end();
    expect(read(workspace, "b")).toBe("b\n");
    expect(said()).toEqual([expect.stringMatching(/^FAILS the sandbox's b .*you changed branch/)]);
  });

  test("nothing goes in while the user's git holds its lock", async () => {
    const { workspace, tree, begin, user } = newFolders({ a: "1", b: "1" });
    user(REPOSITORY);
    const { copy } = await begin();
    user("touch .git/index.lock; printf 2 >a");
    expect([await copy.flush(), read(tree, "a")]).toEqual([false, "1"]);
    user("printf 2 >b; rm .git/index.lock");
    await copy.settle("user");
    expect(listing(tree)).toEqual(listing(workspace));
  });

  test("a decomposed name is composed in the copy where the user's git composes names", async () => {
    const [decomposed, composed] = ["é".normalize("NFD"), "é"];
    const { workspace, user, run } = newFolders({ [`${decomposed}/${decomposed}.txt`]: "old" });
    user("git init -q; git config core.precomposeunicode true");
    expect(await run(`ls; printf new >${composed}/${composed}.txt`)).toBe(`${composed}\n`);
    expect(listing(workspace)).toEqual({
      [decomposed]: "folder 755",
      [`${decomposed}/${decomposed}.txt`]: "file 644 new",
    });
  });

  test("a linked worktree stays on the side that made it", async () => {
    const { workspace, tree, user, run } = newFolders({ a: "1" });
    user(`${REPOSITORY}; git worktree add -q .worktrees/mine`);
    await run("mkdir .worktrees/f; echo 'gitdir: /work/.git/worktrees/f' >.worktrees/f/.git; echo 1 >.worktrees/f/a");
    expect([workspace, tree].map((top) => fs.readdirSync(join(top, ".worktrees")))).toEqual([["mine"], ["f"]]);
  });

  test("an ignored folder that is too large is absent and named, and a tracked one is not", async () => {
    const { workspace, tree, user, run, said } = newFolders({ ".gitignore": "data\n", "data/a": "" });
    user(`${REPOSITORY}; truncate -s 3G data/big`);
    await run("mkdir data; echo own >data/own");
    expect(said()).toEqual([expect.stringMatching(/too large.* data\/: pass --share data/)]);
    expect([workspace, tree].map((top) => fs.readdirSync(join(top, "data")))).toEqual([["a", "big"], ["own"]]);
  });

  test("a file that is larger than the user's disk is not read, and its run fails", async () => {
    const { workspace, run, said } = newFolders();
    await run("truncate -s 15T holes; echo 1 >a");
    expect([fs.readdirSync(workspace), said()]).toEqual([
      ["a"],
      [expect.stringMatching(/^FAILS holes .*disk is full/)],
    ]);
  });

  test("dependencies come home between commands only, and an install on the host goes in", async () => {
    const { workspace, tree, begin, user, sandbox, run } = newFolders({ "node_modules/a/lib/index.js": "1" });
    const { copy, end } = await begin();
    sandbox("printf 2 >node_modules/a/lib/index.js; printf x >marker");
    await expect.poll(() => read(workspace, "marker")).toBe("x");
    expect(read(workspace, "node_modules/a/lib/index.js")).toBe("1");
    await copy.settle("copy");
    expect(read(workspace, "node_modules/a/lib/index.js")).toBe("2");
    await end();
    await run("true");
    user("printf 3 >node_modules/a/lib/more.js");
    await run("true");
    expect(listing(tree)).toEqual(listing(workspace));
  });
});

describe("hidden paths", () => {
  const policy = { hide: [".env", "**/*.pem"] };

  test("never go in, whenever they appear, and nor do an editor's files beside them", async () => {
    const { tree, begin, user } = newFolders({ a: "1" });
    const { copy } = await begin(policy);
    const names = [
      ".env",
      ".env~",
      ".env.swp",
      "..env.swp",
      "#.env#",
      ".env.tmp.123",
      ".env.4095",
      ".env___jb_tmp___",
      "sedAb12Cd",
      ".ENV",
    ];
    user(
      `mkdir d; for name in ${names.map((name) => `'${name}'`).join(" ")} d/new.pem d/.new.pem.swp; do echo secret >$name; done; echo 2 >b`,
    );
    await copy.settle("user");
    expect(Object.keys(listing(tree))).toEqual(["a", "b", "d"]);
    expect(copy.hidden().sort()).toEqual([".ENV", ".env", "d/new.pem"]);
  });

  test("outlast whatever a sandbox does to them or to their folders", async () => {
    const { workspace, run } = newFolders({
      ".env": "secret",
      "d/e/k.pem": "secret",
      "d/e/a": "1",
      "f/k.pem": "secret",
    });
    await run("rm -r d f; echo file >f; echo fake >.env", policy);
    expect(Object.entries(listing(workspace)).filter(([, what]) => what.startsWith("file"))).toEqual(
      [".env", "d/e/k.pem", "f/k.pem"].map((name) => [name, "file 644 secret"]),
    );
  });

  test("are purged from a copy that had them under a looser policy", async () => {
    const { workspace, run } = newFolders({ ".env": "secret", "d/k.pem": "secret" });
    expect(await run("cat .env")).toBe("secret");
    expect(await run("find . -type f", policy)).toBe("");
    expect(await run("cat .env d/k.pem")).toBe("secretsecret");
    expect(read(workspace, ".env")).toBe("secret");
  });
});

describe("a copy that is damaged from outside", () => {
  const FILES = { a: "1", b: "2", "d/c": "3" };

  test.for(["rm -r ./*", "rm a; echo junk >b", "rm -r ../tree", "rm ../agreed.jsonl a"])(
    "between runs (%s) is filled again",
    async (damage) => {
      const { workspace, tree, sandbox, run } = newFolders(FILES);
      const before = listing(workspace);
      await run("true");
      sandbox(damage);
      await run("true");
      expect([listing(workspace), listing(tree)]).toEqual([before, before]);
    },
  );

  test("during a run deletes nothing of the user's, however far the deletion has come", async () => {
    const { workspace, folder, begin, user, said } = newFolders(FILES);
    const before = listing(workspace);
    const { end } = await begin();
    // In the disk's own order, as `rm -r` goes, and stopping at the first file of the tree.
    const order = user(`find ${folder} -type f`).trim().split("\n");
    for (const path of order.slice(0, order.findIndex((one) => one.includes("/tree/")) + 1)) fs.rmSync(path);
    await end();
    expect(listing(workspace)).toEqual(before);
    expect(said()[0]).toMatch(/^FAILS .*deleted from outside/);
  });
});

test("a database waits with its sidecars while either side has it open, and then crosses whole", async ({ skip }) => {
  const lacks = unless(findProgram("python3"), "it needs python3");
  skip(Boolean(lacks), lacks);
  const { workspace, tree, begin, user, said } = newFolders();
  async function hold(cwd, value) {
    const script = `import sqlite3,sys; c=sqlite3.connect("app.db"); c.execute("pragma journal_mode=wal"); c.execute("create table if not exists t(x)"); c.execute("insert into t values(${value})"); c.commit(); print(flush=True); sys.stdin.read(); c.close()`;
    const child = spawn("python3", ["-c", script], { cwd });
    onTestFinished(() => child.kill());
    await once(child.stdout, "data");
    return () => child.stdin.end() && once(child, "exit");
  }
  const closeMine = await hold(workspace, 1);
  const { copy } = await begin();
  expect([fs.readdirSync(tree), said()]).toEqual([
    [],
    [expect.stringMatching(/app\.db.*open on this machine.*--share/)],
  ]);
  await closeMine();
  await copy.settle("user");
  const closeTheirs = await hold(tree, 2);
  await copy.settle("copy");
  expect(fs.readdirSync(workspace)).toEqual(["app.db"]);
  await closeTheirs();
  await copy.settle("copy");
  expect(
    user(`python3 -c 'import sqlite3; print(sqlite3.connect("app.db").execute("select * from t").fetchall())'`),
  ).toBe("[(1,), (2,)]\n");
});

describe("undo", () => {
  test("takes back the sandbox's changes to the byte and the mode, and nothing of the user's", async () => {
    const { workspace, tree, begin, user, sandbox, undo, run } = newFolders({
      a: "a",
      "d/b": "b",
      kind: "file",
      mine: "1",
    });
    user("ln -s a link; head -c 2500000 /dev/urandom >large");
    const before = listing(workspace);
    const { end } = await begin();
    sandbox("echo new >a; chmod 700 a; rm -r d large kind link; mkdir -p kind/e; echo c >kind/e/c; ln -s kind link");
    user("printf 2 >mine; printf 3 >more");
    await end();
    const after = listing(workspace);
    expect((await undo()).refusals).toEqual([]);
    expect(listing(workspace)).toEqual({ ...before, mine: "file 644 2", more: "file 644 3" });
    await run("true");
    expect(listing(tree)).toEqual(listing(workspace));
    await undo({ redo: true });
    expect(listing(workspace)).toEqual(after);
  });

  test("refuses by name a file that has changed since, and goes back only to the user's own last edit", async () => {
    const { workspace, begin, user, sandbox, undo } = newFolders({ a: "0", b: "0" });
    const { copy, end } = await begin();
    for (const [act, script] of [
      [sandbox, "printf 1 >a; printf 1 >b"],
      [user, "printf 2 >a"],
      [sandbox, "printf 3 >a"],
    ]) {
      act(script);
      await copy.settle("copy");
    }
    await end();
    user("printf mine >b");
    expect((await undo()).refusals).toEqual([
      "left b alone: it was changed again since",
      expect.stringMatching(/earlier changes to a/),
    ]);
    expect([read(workspace, "a"), read(workspace, "b")]).toEqual(["2", "mine"]);
  });

  test("keeps the user's version and the last one of a growing log, and none between", async () => {
    const { begin, sandbox, records } = newFolders({ log: "0\n" });
    const { copy, end } = await begin();
    for (let n = 1; n <= 10; n++) {
      sandbox(`echo ${n} >>log`);
      await copy.settle("copy");
    }
    await end();
    expect(fs.readdirSync(records().changesOf(records().runs()[0]).objects.folder)).toHaveLength(2);
  });

  test("still has an agent's record and a conflict after a flood of requests", async () => {
    const { tree, begin, newCopy, user, sandbox, records, diff } = newFolders({ a: "0" });
    const { end } = await begin({}, { kind: "agent", command: "claude" });
    user("printf mine >a");
    sandbox("printf theirs >a; printf 1 >b");
    await end();
    const copy = newCopy();
    const leave = await copy.enter(undefined, false);
    for (let n = 0; n < 250; n++) {
      write(tree, { counter: `${n}` });
      await copy.settle("copy");
      await copy.endRecord();
    }
    await leave(false);
    await copy.close();
    expect(
      records()
        .runs()
        .filter(({ kind }) => kind === "request"),
    ).toHaveLength(200);
    expect(
      await diff({
        run: records()
          .runs()
          .find(({ command }) => command === "claude").id,
      }),
    ).toMatch(/b\/b[\s\S]*\+theirs/);
  });

  test("does not take an earlier run for one that kept no record, whose conflicts are still kept", async () => {
    const { workspace, run, begin, user, sandbox, undo, apply } = newFolders({ a: "0", b: "0" });
    await run("printf 1 >a");
    const { end } = await begin({}, { unrecorded: true });
    user("printf mine >b");
    sandbox("printf 2 >a; printf theirs >b");
    await end();
    await expect(undo()).rejects.toThrow("kept no record");
    await apply({ paths: ["b"] });
    expect([read(workspace, "a"), read(workspace, "b")]).toEqual(["2", "theirs"]);
  });
});

describe("what the user's machine would run", () => {
  test.for([
    ["echo x >.envrc", ".envrc"],
    ["mkdir -p sub/.vscode; echo x >sub/.vscode/tasks.json", "sub/.vscode"],
    ["mkdir .claude; echo x >.claude/settings.json", ".claude"],
    ["echo x >.MCP.json", ".MCP.json"],
    ["echo x >bin/git", "bin/git"],
    ["echo x >hooks/pre-commit", "hooks/pre-commit"],
    ["echo x >tools/monitor", "tools/monitor"],
    ["mkdir -p bare/hooks; echo x >bare/HEAD; echo x >bare/config", "bare/config"],
    ["ln -s /etc/passwd out", "out"],
    ["ln -s ../outside out", "out"],
    ["ln -s . here; ln -s here/.. out", "out"],
    ["ln -s .git/config out", "out"],
    ["mkdir -p node_modules/.bin; echo x >node_modules/.bin/tsc", "node_modules"],
  ])("waits after `%s`, stays in the copy, and comes home with apply", async ([script, path]) => {
    const { workspace, tree, user, run, said, diff, apply, undo } = newFolders({
      "bin/own": "",
      "hooks/own": "",
      "tools/own": "",
    });
    user("git init -q; git config core.hooksPath hooks; git config core.fsmonitor tools/monitor");
    const policy = { guarded: ["bin"], holdsDependencies: true };
    const isIn = (top) => fs.lstatSync(join(top, path), { throwIfNoEntry: false }) !== undefined;
    await run(script, policy);
    expect(said()).toEqual([expect.stringMatching(/^held, since .*postern apply/)]);
    await run("true", policy);
    expect([isIn(workspace), isIn(tree), said()]).toEqual([false, true, []]);
    expect(await diff()).toContain(path);
    expect((await apply()).refusals).toEqual([]);
    await run("true", policy);
    expect([listing(workspace), said()]).toEqual([listing(tree), []]);
    await undo();
    await run("true", policy);
    expect([isIn(workspace), isIn(tree)]).toEqual([false, false]);
  });

  test("an agent's caches among the dependencies stay in its copy, and are not worth a word", async () => {
    const { workspace, user, run, said } = newFolders({ "node_modules/a": "0" });
    const policy = { holdsDependencies: true };
    await run("mkdir -p node_modules/.vite/deps; printf 1 >node_modules/.vite/deps/a", policy);
    expect(await run("cat node_modules/.vite/deps/a", policy)).toBe("1");
    expect([fs.readdirSync(join(workspace, "node_modules")), said()]).toEqual([["a"], []]);
    user("rm -r node_modules");
    expect(await run("ls", policy)).toBe("");
  });

  test("a plain command's install comes home, unless an agent's change to that folder is held", async () => {
    const { workspace, run } = newFolders({ "node_modules/a": "0", "web/node_modules/a": "0" });
    await run("printf agent >node_modules/a", { holdsDependencies: true });
    await run("cp node_modules/a node_modules/b; printf 1 >web/node_modules/a");
    expect(["node_modules/a", "node_modules/b", "web/node_modules/a"].map((path) => read(workspace, path))).toEqual([
      "0",
      undefined,
      "1",
    ]);
  });

  test("under review everything is held, and undo drops it from the copy too", async () => {
    const { workspace, tree, run, undo, apply } = newFolders({ a: "0", "d/b": "0" });
    const before = listing(workspace);
    await run("printf 1 >a; rm -r d; mkdir e; printf 1 >e/c", { review: true });
    const after = listing(tree);
    expect(listing(workspace)).toEqual(before);
    await undo();
    await run("true");
    expect([listing(workspace), listing(tree)]).toEqual([before, before]);
    await undo({ redo: true });
    await apply();
    expect(listing(workspace)).toEqual(after);
  });
});
