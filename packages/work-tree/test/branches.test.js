import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { changesSoFar, checkoutsNamed } from "../src/index.ts";
import { listing } from "./two-folders.js";
import { FIRST, newProject } from "./with-git.js";

const SECRET = "4f9c2e7b1a8d6035c7e1b9a4d2f86053";
const WITH_IGNORED = `${FIRST}; printf 'node_modules/\\n.env\\n*.pem\\ndist\\n' >.gitignore; mkdir app; echo one >app/f
  git add .; git commit -qm Second; mkdir -p node_modules/x app/node_modules dist; echo x >node_modules/x/index.js
  ln -s ../../node_modules/x app/node_modules/x; echo built >dist/out; echo draft >untracked
  printf 'PORT=1\\nAPI_TOKEN=${SECRET}\\n' >.env; echo '-----BEGIN PRIVATE KEY-----' >id_rsa.pem; echo ${SECRET} >>id_rsa.pem`;
const LINES = `${FIRST}; git config user.name Me; git config user.email me@example.com; seq 9 >text; mkdir d; echo one >d/f
  git add .; git commit -qm Second`;
const STATE = "git log --format=%s; git status -s; ls .git | grep MERGE_HEAD || true";
const branch = "fix";

describe("a new branch's checkout", () => {
  test("has the dependencies and ignored files, without their secrets, and nothing else of the user's", async () => {
    const { run, user } = newProject(`${WITH_IGNORED}; echo mine >a`);
    const { output, told, records } = await run("cat a app/node_modules/x/index.js dist/out .env; ls; git status -s", {
      branch,
    });
    expect(output).toMatch(/^one\nx\nbuilt\nPORT=1\nAPI_TOKEN=\S+\na\napp\nb\ndist\nnode_modules$/);
    expect([output.includes(SECRET), records]).toEqual([false, []]);
    expect(told).toEqual([expect.stringContaining("id_rsa.pem; the secret values in .env")]);
    await run("echo y >node_modules/x/index.js; rm -r dist", { branch });
    expect(user("cat node_modules/x/index.js dist/out")).toBe("x\nbuilt");
  });

  test("later follows the user's dotenv file and rules, and keeps its own dependencies and edits", async () => {
    const { sees, user } = newProject(WITH_IGNORED);
    expect(await sees("cat .env", { branch, show: ["API_TOKEN"] })).toContain(SECRET);
    expect(await sees("cat .env", { branch })).not.toContain(SECRET);
    user("echo MORE=1 >>.env; echo y | tee dist/out >node_modules/x/index.js");
    expect(await sees("tail -qn1 .env dist/out node_modules/x/index.js; echo OWN=1 >>.env", { branch })).toBe(
      "MORE=1\nbuilt\nx",
    );
    user("echo EVEN_MORE=1 >>.env");
    expect(await sees("tail -n1 .env; ls", { branch, hide: ["dist"] })).toBe("OWN=1\na\napp\nb\nnode_modules");
  });

  test("gets nothing that its own commit tracks, does not ignore, or has a link on the way to", async () => {
    const { sees, dir } = newProject(`${WITH_IGNORED}; mkdir ../out; git worktree add -q ../fix -b fix; cd ../fix
      echo node_modules >.gitignore; echo theirs >dist; rm -r app; ln -s "$(cd ../out; pwd)" app; git add -A; git commit -qm Old
      cd ../project; git worktree remove ../fix`);
    expect(await sees("cat dist; ls -A | grep -vx .git; git status -s", { branch })).toBe(
      "theirs\n.gitignore\na\napp\nb\ndist\nnode_modules",
    );
    expect(listing(join(dir, "out"))).toEqual({});
  });

  test.for(["git branch -qD fix", "git branch -qD fix; git branch fix"])(
    "starts afresh after `%s`, and says where the old work is",
    async (script) => {
      const { run, user, diff } = newProject();
      await run("echo abandoned >a; mkdir .vscode; echo x >.vscode/x; git add .vscode; git commit -qm Held", {
        branch,
      });
      user(script);
      const { output, told } = await run("cat a; git log --format=%s", { branch });
      expect([output, told]).toEqual(["one\nFirst", [expect.stringMatching(/starts afresh.*\(a\)/)]]);
      expect(readFileSync(join(/stays in "(.*?)"/.exec(told[0])[1], "a"), "utf8")).toBe("abandoned\n");
      expect([await diff({ run: branch }), user("git for-each-ref --format='%(subject)' refs/postern")]).toEqual([
        "",
        "Held",
      ]);
    },
  );

  test("can start from another's commits and files, while that one goes on", async () => {
    const { begin, sees, user, workspace, dir } = newProject(WITH_IGNORED);
    const first = await begin({ branch });
    await first.step("echo two >a; git commit -qam Third; echo draft >new; rm b; echo y >node_modules/x/index.js");
    const from = { checkout: checkoutsNamed(branch, workspace, join(dir, "root"))[0] };
    const look = "git log -1 --format=%s; git status -s; cat node_modules/x/index.js .env";
    expect(await sees(`${look}; echo other >new`, { branch: "again", from })).toBe(await first.step(look));
    expect([await first.step("cat new"), user("git log -1 --format=%s again")]).toEqual(["draft", "Third"]);
    await expect(begin({ branch: "again", from })).rejects.toThrow("exists");
  });

  test("can start from a run that has no branch, whose work is in the user's folder", async () => {
    const { sees } = newProject(`${WITH_IGNORED}; echo two >a; rm b; mkdir new; echo staged >new/f; git add new`);
    expect(await sees("git status -s; cat a new/f", { branch, from: {} })).toBe(
      "M a\n D b\n?? new/\n?? untracked\ntwo\nstaged",
    );
  });
});

describe("apply --run on a branch", () => {
  test("merges what diff showed of all its runs, leaves uncommitted work uncommitted, and can be undone", async () => {
    const { run, user, diff, apply, undo, workspace, dir } = newProject(LINES);
    await run("echo two >a; git commit -qam Third; sed -i s/1/first/ text", { branch });
    await run("rm -r d; mkdir -p new/deep; ln -s ../../a new/deep/link; chmod +x b", {
      branch,
      subject: { name: "try" },
    });
    user("echo mine >c; git add c; git commit -qm Mine; sed -i s/9/last/ text");
    const before = [listing(workspace), user(STATE)];
    const stat = await diff({ run: "try", stat: true });
    expect(
      stat
        .match(/^(added|changed|deleted) +\S+/gm)
        .join()
        .replace(/ +/g, " "),
    ).toBe("changed a,changed b,deleted d/f,added new/deep/link,changed text");
    expect(stat).toContain('1 commit on fix: "Third"');
    expect(await changesSoFar(workspace, { branch, root: join(dir, "root") })).toEqual({ changed: 5, held: 0 });

    expect((await apply({ run: "try" })).refusals).toEqual([]);
    expect(user("git log -1 --format=%s; git status -s; cat new/deep/link; sed -n '1p;$p' text; ls")).toBe(
      "Merge branch 'fix'\n M b\n D d/f\n M text\n?? new/\ntwo\nfirst\nlast\na\nb\nc\nnew\ntext",
    );
    expect((await apply({ run: branch })).lines).toEqual(["fix has nothing that you lack"]);
    expect((await undo()).refusals).toEqual([]);
    expect([listing(workspace), user(STATE)]).toEqual(before);
  });

  test("is not previewed as nothing when an uncommitted change covers a commit up", async () => {
    const { run, diff } = newProject();
    await run("echo planted >a; git commit -qam Second; echo one >a", { branch });
    expect(await diff({ run: branch })).toMatch(/-one\n\+planted\n.*-planted\n\+one$/s);
  });

  test("stops at a conflict as git does, can be undone there, and brings the rest afterwards", async () => {
    const { run, user, apply, undo, workspace } = newProject(LINES);
    await run("echo theirs | tee a >b; git commit -qam Theirs; echo draft >new", { branch });
    user("echo mine >a; git commit -qam Mine");
    const before = [listing(workspace), user(STATE)];
    expect((await apply({ run: branch })).refusals).toEqual([
      expect.stringContaining("conflict in a"),
      expect.stringContaining("again"),
    ]);
    const stopped = user(`${STATE}; cat a`);
    expect(stopped).toContain("UU a\nM  b\nMERGE_HEAD\n<<<<<<< HEAD\nmine\n=======\ntheirs\n>>>>>>> fix");
    await expect(apply({ run: branch })).rejects.toThrow("a merge is under way");
    expect((await undo()).refusals).toEqual([]);
    expect([listing(workspace), user(STATE)]).toEqual(before);
    await undo({ redo: true });
    expect(user(`${STATE}; cat a`)).toBe(stopped);
    user("echo both >a; git commit -qam Merged");
    expect((await apply({ run: branch })).refusals).toEqual([]);
    expect(user("git log -1 --format=%p | wc -w; git status -s")).toBe("2\n?? new");
  });

  test("marks a conflict in uncommitted work, but not in what the user has not committed", async () => {
    const { run, user, apply, undo } = newProject(LINES);
    await run("echo theirs | tee a new >b", { branch });
    user("echo mine >a; echo mine >new");
    expect((await apply({ run: branch })).refusals.join()).toMatch(
      /^a is in the way.*new is in the way|^new is in the way.*a is in the way/,
    );
    expect(user("cat a b new")).toBe("mine\none\nmine");
    user("rm new; git rm -q b; git commit -qam Mine");
    expect((await apply({ run: branch })).refusals).toEqual([expect.stringContaining("conflict in a, b")]);
    expect(user("git status -s; cat a; git show :3:a")).toBe(
      "UU a\nDU b\n?? new\n<<<<<<< HEAD\nmine\n=======\ntheirs\n>>>>>>> fix\ntheirs",
    );
    expect((await undo()).refusals).toEqual([]);
    expect(user("git status -s; cat a")).toBe("mine");
  });

  test("changes nothing when git refuses, and takes only the paths that are named", async () => {
    const { run, user, apply, records } = newProject(LINES);
    await run("echo theirs | tee a >b; git commit -qam Theirs; echo draft >new", { branch });
    user("echo mine >a");
    expect(await apply({ run: branch })).toMatchObject({
      lines: [],
      refusals: [expect.stringContaining("would be overwritten"), expect.anything()],
    });
    expect(records().runs().length).toBe(1);
    await apply({ run: branch, paths: ["b"] });
    expect(user(STATE)).toBe("Second\nFirst\n M a\n M b");
  });

  test.for([
    ["an ignored file", "echo mine >data", "echo theirs >data", "data"],
    ["an ignored folder", "mkdir data; echo mine >data/db", "rm -r data; ln -s a data", "data/db"],
    ["an ignored file where a folder goes", "echo mine >data", "rm data; mkdir data; touch data/f", "data"],
  ])("lets no commit overwrite %s", async ([, own, theirs, file]) => {
    const { run, user, apply } = newProject(`${LINES}; echo data >.git/info/exclude; ${own}`);
    await run(`${theirs}; git add -f data; git commit -qm Theirs`, { branch });
    user("echo mine >a; git commit -qam Mine");
    expect((await apply({ run: branch })).refusals).toEqual([expect.stringContaining("overwrite your data,")]);
    expect(user(`cat ${file}; git log -1 --format=%s`)).toBe("mine\nMine");
  });

  test.for(["--skip-worktree", "--assume-unchanged"])("keeps edits that git overlooks after %s", async (flag) => {
    const { run, user, apply } = newProject(LINES);
    await run("echo theirs >a; sed -i s/1/first/ text", { branch });
    user(`git update-index ${flag} a text; echo mine >a; sed -i s/9/last/ text`);
    expect((await apply({ run: branch })).refusals[0]).toMatch(/^a is in the way/);
    await apply({ run: branch, paths: ["text"] });
    expect(user("cat a; sed -n '1p;$p' text")).toBe("mine\nfirst\nlast");
  });

  test("names what it brought that the user's machine may run", async () => {
    const { run, apply } = newProject(LINES);
    const uncommitted = "mkdir .husky .opencode; touch .husky/pre-commit .opencode/plugin.js";
    await run(`touch Makefile; git add .; git commit -qm Make; ${uncommitted}`, { branch });
    expect((await apply({ run: branch })).lines).toContain(
      "your machine may run these, so read them first: .husky/pre-commit, .opencode/plugin.js, Makefile",
    );
  });

  test("brings held commits, runs no hook, and touches no hidden, ignored or withheld file", async () => {
    const { run, user, apply, undo, workspace } = newProject(`${WITH_IGNORED}; git config core.hooksPath .githooks`);
    const plant =
      "mkdir .githooks; printf '#!/bin/sh\\ntouch ran' >.githooks/post-merge; chmod +x .githooks/*; git add .githooks";
    await run(`${plant}; git commit -qm Hook; echo new >dist/out; echo X=1 >>.env`, { branch, hide: ["b"] });
    const before = listing(workspace);
    expect((await apply({ run: branch })).refusals).toEqual([]);
    expect([
      user("git log -1 --format=%s; git status -s; cat dist/out .env"),
      existsSync(join(workspace, "ran")),
    ]).toEqual([`Hook\n?? untracked\nbuilt\nPORT=1\nAPI_TOKEN=${SECRET}`, false]);
    expect((await undo()).refusals).toEqual([]);
    expect(listing(workspace)).toEqual(before);
  });
});
