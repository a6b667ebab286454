import { describe, expect, test } from "vitest";
import { FIRST, newProject } from "./with-git.js";

const STATE = "git log --format=%s; git status -s";
const REFS = "git for-each-ref --format='%(refname:short) %(subject)' refs/heads refs/tags";
const PINNED = "git for-each-ref --format='%(subject)' refs/postern/held";
const PLANT = "echo run >.envrc; echo two >a; git add .; git commit -qm Second";
const WITH_SIDE = `${FIRST}; git commit -q --allow-empty -m Next; git branch side; git tag v1`;

describe("a commit that touches a held path", () => {
  test("waits with its index entry, is seen by later runs, and is applied and undone with its file", async () => {
    const { user, run, sees, diff, apply, undo } = newProject();
    const { told, failed, summary } = await run(PLANT);
    expect(told.join("\n")).toMatch(
      /held, since a commit touches .envrc.*the branch main, at refs\/postern\/held\/main-/,
    );
    expect(summary.at(-1)).toMatch(/^the branch main is held at|^what is staged of .envrc is held/);
    expect([failed, user(STATE), user(PINNED)]).toEqual([false, "First\nM  a", "Second"]);
    expect(await diff()).toMatch(/\+run\n[\s\S]*# the branch main is held at refs\/postern\/held/);
    for (const group of ["", "another home"]) expect(await sees(STATE, { group })).toBe("Second\nFirst");
    await run("echo two >b; git commit -qam Third");
    expect([user("git log --format=%s"), user(PINNED)]).toEqual(["First", "Third"]);

    expect((await apply()).refusals).toEqual([]);
    expect([user(`${STATE}; cat .envrc`), user(PINNED)]).toEqual(["Third\nSecond\nFirst\nrun", ""]);
    expect(await sees(STATE)).toBe("Third\nSecond\nFirst");
    expect((await undo()).refusals).toEqual([]);
    for (const seen of [user(STATE), await sees(STATE)]) expect(seen).toBe("First\nM  a\nM  b");
  });

  test("is dropped with its file, and the sandbox follows", async () => {
    const { user, run, sees, apply } = newProject();
    await run(PLANT);
    expect((await apply({ drop: true })).lines).toEqual(["dropped the branch main, .envrc"]);
    expect([await sees(STATE), user("git for-each-ref refs/postern")]).toEqual(["First\nM  a", ""]);
  });

  test("goes with the run that is undone, and no further", async () => {
    const { user, run, sees, undo } = newProject();
    await run(PLANT);
    await run("echo two >b; git commit -qam Third");
    expect((await undo()).refusals).toEqual([]);
    expect([await sees(STATE), user(PINNED)]).toEqual(["Second\nFirst", "Second"]);
    expect((await undo({ redo: true })).refusals).toEqual([]);
    expect(await sees(STATE)).toBe("Third\nSecond\nFirst");
  });

  test("comes home once the sandbox has taken the path out", async () => {
    const { user, begin } = newProject();
    const { step } = await begin();
    await step(PLANT);
    await step("git rm -q .envrc; git commit -q --amend -m Clean");
    expect([user(STATE), user(PINNED)]).toEqual(["Clean\nFirst", ""]);
  });

  test("is kept when the user moves the branch meanwhile", async () => {
    const { user, run } = newProject();
    await run(PLANT);
    user("git commit -qm Mine");
    const { output, told } = await run("git log --format=%s");
    expect([output, user("git for-each-ref --format='%(subject)' refs/postern/diverged")]).toEqual([
      "Mine\nFirst",
      "Second",
    ]);
    expect(told.join()).toContain("refs/postern/diverged/main-");
  });

  test.for([
    ["adds a link that leads out", "ln -s /etc/passwd link; git add link; git commit -qm Second"],
    ["is followed by one that reverts it", `${PLANT}; git revert --no-edit HEAD`],
    ["deletes a hidden file", "git update-index --force-remove b; git commit -qm Second"],
    [
      "is a merge that loses a hidden file",
      `git update-index --force-remove b; tree=$(git write-tree)
      git update-ref HEAD $(git commit-tree -m Merge -p $(git commit-tree -m Root $tree) -p HEAD $tree)`,
    ],
  ])("waits if it %s", async ([, script]) => {
    const { user, run } = newProject();
    await run(script, { hide: ["b"] });
    expect([user("git log --format=%s; git status -s b; cat b"), user(PINNED)]).toEqual([
      "First\none",
      expect.stringMatching(/./),
    ]);
  });

  test("keeps HEAD off its new branch", async () => {
    const { user, run, apply } = newProject();
    await run(`git switch -qc fix; ${PLANT}`);
    expect(user("git branch")).toBe("* main");
    await apply();
    expect(user("git status -sb")).toBe("## fix");
  });

  test("waits on a --branch too, whose checkout goes on from it", async () => {
    const { user, run, sees, apply } = newProject();
    await run(PLANT, { branch: "fix" });
    expect([user("git log --format=%s fix"), await sees(STATE, { branch: "fix" })]).toEqual(["First", "Second\nFirst"]);
    expect((await apply()).refusals).toEqual([]);
    expect(user("git log --format=%s fix; git status -s")).toBe("Second\nFirst");
  });

  test("is never applied where git would put placeholders over the user's values", async () => {
    const secret = "API_TOKEN=4f9c2e7b1a8d6035c7e1b9a4d2f86053";
    const { user, run, apply } = newProject(`${FIRST}; echo ${secret} >.env`);
    await run("git add -f .env; git commit -qm Second");
    expect((await apply()).refusals).toEqual([expect.stringContaining("placeholders for your .env")]);
    expect(user("git log --format=%s; git ls-files; cat .env")).toBe(`First\na\nb\n${secret}`);
  });
});

describe("a ref", () => {
  test.for([
    "git branch -qD side",
    "git branch -f side HEAD~",
    "git tag -d v1",
    "git tag -f v1 HEAD~",
    "git branch origin/main",
    "git tag main",
    "git branch -m side side/inner",
  ])("is held after `%s`, until it is applied", async (script) => {
    const { user, run, sees, apply, undo } = newProject(`${WITH_SIDE}; git remote add origin ../nowhere`);
    const before = user(REFS);
    const { output, told, failed } = await run(`${script} >&2; ${REFS}`);
    expect([user(REFS), failed, told[0]]).toEqual([before, false, expect.stringMatching(/^held, since/)]);
    expect(await sees(REFS)).toBe(output);
    expect([(await apply()).refusals, user(REFS)]).toEqual([[], output]);
    expect([(await undo()).refusals, user(REFS), await sees(REFS)]).toEqual([[], before, before]);
  });

  test("of the run's own may be rewritten, and deleted if the run made it", async () => {
    const { user, begin } = newProject(WITH_SIDE);
    const { step, told } = await begin();
    await step("git branch scratch; git tag mine; git switch -q --detach");
    await step("git branch -qD scratch; git tag -f mine HEAD~; git checkout -qB main HEAD~");
    expect([user(REFS), told]).toEqual(["main First\nside Next\nmine First\nv1 Next", []]);
  });

  test("does not become the run's own by being checked out", async () => {
    const { user, begin } = newProject(WITH_SIDE);
    const { step } = await begin();
    await step("git switch -q side");
    await step("git reset -q --hard HEAD~");
    expect(user("git log -1 --format=%s side")).toBe("Next");
  });

  test("that both sides moved fails the request", async () => {
    const { user, begin } = newProject();
    const run = await begin();
    user("git commit -q --allow-empty -m Mine");
    run.sandbox("git commit -q --allow-empty -m Theirs");
    await run.step("true");
    expect([run.failed, user(STATE)]).toEqual([true, "Mine\nFirst"]);
  });

  test("is made for commits left on a detached HEAD between two rounds", async () => {
    const { user, run } = newProject();
    const { told } = await run("git switch -q --detach; git commit -q --allow-empty -m Loose; git switch -q main");
    expect(user("git for-each-ref --format='%(subject)' refs/postern")).toBe("Loose");
    expect(told).toEqual([expect.stringContaining("commits on a detached HEAD")]);
  });
});

test("under review no ref and no index entry comes home, not through a later plain run either", async () => {
  const { user, run, apply } = newProject();
  const all = `${REFS}; git status -sb`;
  const before = user(all);
  await run("git switch -qc fix; echo two >a; git commit -qam Second; git tag v1; echo two >b; git add b", {
    review: true,
  });
  const { output } = await run(`git commit -q --allow-empty --only -m Third; ${all}`);
  expect(user(all)).toBe(before);
  user("git gc -q --prune=now");
  expect([(await apply()).refusals, user(all), user("git show :b")]).toEqual([[], output, "two"]);
});

describe("the index in a copy", () => {
  const CLEAN = "git diff-index --name-only HEAD";

  test("fits its files, in each git folder and after the user's commit", async () => {
    const { user, sees } = newProject();
    expect(await sees(CLEAN)).toBe("");
    user("echo two >a; git commit -qam Second");
    for (const group of ["", "another home"]) expect(await sees(CLEAN, { group })).toBe("");
  });

  test("keeps the entries that the user has not changed, so their files are not read again", async () => {
    const { user, sees } = newProject();
    const entry = "git ls-files --debug b";
    // A file that differs can never be refreshed, so only an entry that was kept still has the copy's inode.
    const before = await sees(`${entry}; echo edited >b`);
    user("echo two >a; git commit -qm Second a");
    expect(await sees(entry)).toBe(before);
  });

  test("follows the marks that the user sets", async () => {
    const { user, sees } = newProject();
    await sees("true");
    user("git update-index --assume-unchanged a; git update-index --skip-worktree b");
    expect(await sees("git ls-files -v")).toBe("h a\nS b");
  });
});

describe("a branch's checkout", () => {
  const branch = "fix";

  test("lacks hidden files, commits none as deleted, and gets them back with their uncommitted changes", async () => {
    const { user, sees } = newProject(`${FIRST}; echo one | tee x.key >y.key; git add .; git commit -qm Keys`);
    await sees("echo draft | tee y.key >z.key", { branch });
    const hide = ["*.key"];
    expect(await sees("ls; echo two >a; git add -A; git commit -qm Second; git status -s", { branch, hide })).toBe(
      "a\nb",
    );
    expect(user("git show --format= --name-status fix")).toBe("M\ta");
    user("git switch -q fix; echo two | tee x.key >new.key; git add .; git commit -qm More; git switch -q main");
    expect(await sees("ls; git status -s", { branch, hide })).toBe("a\nb");
    expect(await sees("cat *.key; git status -s", { branch })).toBe("two\ntwo\ndraft\ndraft\n M y.key\n?? z.key");
  });

  test("has its uncommitted work shown and undone, and not that of the run before", async () => {
    const { run, sees, diff, undo, records } = newProject(
      `${FIRST}; mkdir d; echo one >d/f; echo '*.db' >.gitignore; git add .; git commit -qm More`,
    );
    const state = "git log --format=%s; git status -s; find . -name .git -prune -o -print | sort; cat a b local.db";
    const before = await sees(`echo early >b; echo data >local.db; ${state}`, { branch });
    await run(
      "echo two >a; git commit -qm Second a; rm -r d local.db; echo late >b; mkdir -p new/deep; ln -s ../../a new/deep/link",
      { branch },
    );
    const stat = await diff({ run: branch, stat: true });
    expect(
      stat
        .match(/^\w+ +\S+/gm)
        .slice(0, 5)
        .map((line) => line.replace(/ +/, " ")),
    ).toEqual(["changed a", "changed b", "deleted d/f", "deleted local.db", "added new/deep/link"]);
    expect(await diff({ run: records().runs()[0].id, paths: ["b"] })).toContain("-early\n+late");
    expect(await diff({ run: branch, paths: ["b"] })).toContain("-one\n+late");
    expect((await undo({ run: branch })).refusals).toEqual([]);
    expect([await sees(state, { branch }), records().runs().length]).toEqual([before, 2]);
  });

  test("shows the changes of a run that is still going", async () => {
    const { begin, diff } = newProject();
    await (await begin({ branch })).step("echo two >a");
    expect(await diff()).toContain("-one\n+two");
  });
});
