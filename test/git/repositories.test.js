import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { noDocker, unless } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { isRoot } from "../rig/scratch.js";
import { skipAll } from "../rig/suites.js";
import {
  COMMIT,
  CURRENT_GIT,
  FIRST_COMMIT,
  inSubfolder,
  noCurrentGit,
  quietly,
  repository,
  STATE,
  WITH_CURRENT_GIT,
} from "./rig.js";

skipAll(noDocker());

const ORIGIN = `mkdir ../origin; cd ../origin; ${FIRST_COMMIT}; git config uploadpack.allowFilter true
  mkdir far; echo far >far/away; git add far; git commit -qm second; origin=file://$PWD; cd ../work`;

function shared({ dir }) {
  writeFileSync(join(dir, "shared.json"), JSON.stringify({ workTree: "shared" }));
  return ["--config", join(dir, "shared.json")];
}

test("in a shared tree, commits in the repository and its submodule come home, and a hook does not", async () => {
  const { project, user, inside } = await repository(`${ORIGIN}; ${FIRST_COMMIT}; git submodule -q add $origin part`);
  const script = `(cd part; ${COMMIT}); git commit -qam bump; echo planted >.git/hooks/post-commit`;
  expect(await inside(script, shared(project))).toEqual(quietly());
  expect(await user(`${STATE}; grep -rs planted .git || cd part; ${STATE}`)).toBe("bump\ninside");
});

test.for([
  ["a linked worktree", `${ORIGIN}; git -C ../origin worktree add -q ../work`, "."],
  ["a submodule", `${ORIGIN}; ${FIRST_COMMIT}; git submodule -q add $origin part`, "part"],
  ["a shallow clone", `${ORIGIN}; git clone -q --depth 1 $origin .`, "."],
  ["a sparse partial clone", `${ORIGIN}; git clone -q --sparse --filter=blob:none $origin .`, "."],
  ["a clone that borrows its objects", `${ORIGIN}; git clone -q --shared ../origin .`, "."],
  ["a SHA-256 repository", `export GIT_DEFAULT_HASH=sha256; ${FIRST_COMMIT}`, "."],
  ["a repository with no commit yet", "git init -q; echo one >file; git add file", "."],
])("in %s, a commit is made inside and comes home", async ([, setUp, folder]) => {
  const { user, inside } = await repository(setUp);
  expect(await inside(`${COMMIT} && ${STATE}`, [], folder)).toEqual(quietly("inside"));
  expect(await user(`cd ${folder}; ${STATE}; git fsck --no-dangling`)).toBe("inside");
});

test("in a subfolder, git works on the whole history, and only that folder's files are there", async () => {
  const { project, user, inside } = await repository(
    `${FIRST_COMMIT}; mkdir -p a/b scratch; echo one >a/b/file; echo '*.log' >.gitignore; git add .; git commit -qm second`,
  );
  const script = `git status -s; cat /work/file; ls ../..; echo >x.log; echo new >new; git add -A; ${COMMIT}; git show --format= --name-only`;
  expect(await inside(script, [], "a/b")).toEqual({
    ...quietly("one\na\na/b/file\na/b/new"),
    stderr: inSubfolder(project.work, "a/b"),
  });
  const whole = await inside("pwd; ls ../..", ["--workspace", project.work, "--workdir", "a/b"], "a/b");
  expect(whole).toEqual(quietly("/work/a/b\na\nfile\nscratch"));
  expect(await user(`${STATE}; ls -A a/b`)).toBe("inside\nfile\nnew\nx.log");
  expect(await inside("pwd; git log 2>&1 | head -1 | cut -c 1-27", [], "scratch")).toEqual(
    quietly("/work\nfatal: not a git repository"),
  );
});

test.for([
  ["a clone", "git clone -q ../parent ."],
  ["a linked worktree", "git -C ../parent worktree add -q ../work"],
])("in %s, a submodule is initialised inside, and commits in it come home", async ([, checkOut]) => {
  const { user, inside } = await repository(
    `${ORIGIN}; git init -q ../parent; cd ../parent; git submodule -q add $origin lib/part; git commit -qm parent; cd ../work
    ${checkOut}; git clone -q --bare ../origin mirror.git; git config submodule.lib/part.url /work/mirror.git
    echo mirror.git >>$(git rev-parse --git-path info/exclude)`,
  );
  const both = `(cd lib/part && ${COMMIT}) && git commit -qam bump`;
  expect(await inside(`git -c protocol.file.allow=always submodule -q update --init && ${both}`)).toEqual(quietly());
  const state = `${STATE}; git -C lib/part log --format=%s`;
  expect(await user(state)).toBe("bump\ninside\nsecond\nfirst");
  expect(await inside(`git submodule -q update --init && ${both}`)).toEqual(quietly());
  expect(await user(state)).toBe("bump\ninside\ninside\nsecond\nfirst");
  await user("git submodule -q deinit -f lib/part");
  expect(await inside("git status -s")).toEqual(quietly());
  expect(
    await user("git config -f $(git rev-parse --git-path modules)/lib/part/config core.worktree || ls -A lib/part"),
  ).toBe("");
});

test("a rebase that the user began is finished inside, and one that a sandbox leaves is named", async () => {
  const { project, user, inside } = await repository(
    `${FIRST_COMMIT}; git checkout -qb topic; echo topic >file; git commit -qam topic; git branch again
    git checkout -q main; echo main >file; git commit -qam main; git rebase main topic || true`,
  );
  const finish = "echo both >file; git add file; GIT_EDITOR=true git rebase --continue >/dev/null 2>&1";
  expect(await inside(`git status -s; ${finish}`)).toEqual(quietly("UU file"));
  expect(await user("git status; git log --format=%s")).toBe(
    "On branch topic\nnothing to commit, working tree clean\ntopic\nmain\nfirst",
  );
  expect((await inside("git rebase main again >/dev/null 2>&1")).stderr).toContain(
    "postern run -- git rebase --continue",
  );
  // The user never put a run on that branch, so its rewrite waits for them.
  expect(await inside(finish)).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("the branch again, at") });
  expect((await postern(["apply"], { cwd: project.work, env: project.env })).exitCode).toBe(0);
  expect(await user("git status -sb")).toBe("## again");
});

test("a hidden file is never committed as empty or deleted", async () => {
  const { user, inside } = await repository(
    `${FIRST_COMMIT}; mkdir keys; echo a >keys/a; echo KEY=1 >.env; git add .; git commit -qm keys; echo KEY=2 >.env; echo x >.env.local`,
  );
  const script = `cat .env 2>/dev/null; git status -s; git reset -q --hard; git stash -qu; git read-tree HEAD; git add -A && ${COMMIT}`;
  expect(await inside(script, ["--hide", ".env*", "--hide", "keys"])).toEqual({
    ...quietly(),
    stderr: expect.stringMatching(/committed in git's history.*".env", "keys\/a"/),
  });
  expect(await user(`git show --format= --name-only; ${STATE}`)).toBe("file\ninside\n M .env\n?? .env.local");
  expect(await inside("git status -s", ["--show", ".env", "--show", ".env.local"])).toEqual(
    quietly(" M .env\n?? .env.local"),
  );
});

test("with no git on the host a sandbox gets no repository, or in a shared tree a read-only one, and one message says why", async () => {
  const { project, user, inside } = await repository(
    `${FIRST_COMMIT}; git remote add origin https://a:s3cret@example.com/r`,
  );
  mkdirSync(join(project.dir, "bin"));
  for (const name of ["sh", "ldd"])
    symlinkSync((await user(`command -v ${name}`)).trim(), join(project.dir, "bin", name));
  project.env.PATH = join(project.dir, "bin");
  expect(await inside("ls -A")).toEqual({
    ...quietly("file"),
    stderr: expect.stringMatching(/^postern: sandboxes do not get this repository, because git is not installed.*\n$/),
  });
  expect(
    await inside(
      "git log --format=%s; grep -r s3cret .git; touch .git/x 2>/dev/null || echo read-only",
      shared(project),
    ),
  ).toEqual({
    ...quietly("first\nread-only"),
    stderr: expect.stringMatching(
      /^postern: sandboxes cannot change this repository, because git is not installed.*\n$/,
    ),
  });
});

test("in a shared tree, a repository that a sandbox made is protected from then on, unless it leads elsewhere", async () => {
  const { project, user, inside } = await repository(`${ORIGIN}; mkdir sound borrowing pointing`);
  const origin = join(project.dir, "origin/.git");
  const flags = shared(project);
  expect(await inside(FIRST_COMMIT, flags, "sound")).toEqual(quietly());
  expect(await inside(`${COMMIT}; git config a.b c`, flags, "sound")).toEqual(quietly());
  expect(await user(`cd sound; ${STATE}; git config a.b || true`)).toBe("inside");

  await inside(`git init -q; echo ${origin}/objects >.git/objects/info/alternates`, flags, "borrowing");
  await inside(`echo 'gitdir: ${origin}' >.git`, flags, "pointing");
  for (const folder of ["borrowing", "pointing"]) {
    const { stdout, stderr } = await inside("grep -c origin /proc/self/mountinfo", flags, folder);
    expect([stdout, stderr]).toEqual(["0", expect.stringContaining("sandboxes cannot change this repository")]);
  }
});

test("when root runs Postern on another user's repository, all that comes home is that user's", async ({ skip }) => {
  const reason = unless(isRoot, "only root can act for another user");
  skip(Boolean(reason), reason);
  const { user, inside } = await repository(`${FIRST_COMMIT}; chown -R 4321:4321 .`);
  for (const flags of [[], ["--branch", "side"]]) expect(await inside(COMMIT, flags)).toEqual(quietly());
  expect(await user("find . ! -user 4321; git -c safe.directory='*' --git-dir=.git log --format=%s side")).toBe(
    "inside\ninside\nfirst",
  );
});

describe("with a current git on the host", () => {
  skipAll(noCurrentGit());

  test("a reftable repository works under the image's older git", async () => {
    const setUp = `export GIT_DEFAULT_REF_FORMAT=reftable; ${FIRST_COMMIT}`;
    const { user, inside } = await repository(setUp, WITH_CURRENT_GIT);
    expect(await inside(`git checkout -qb topic; ${COMMIT}`)).toEqual(quietly());
    expect(await user("git status -sb; git commit -q --allow-empty -m next")).toBe("## topic");
    expect(await inside("git log --format=%s")).toEqual(quietly("next\ninside\nfirst"));
  });

  test("an LFS file is committed as a pointer and its object comes home, or with no git-lfs inside it is refused", async () => {
    const { project, user, inside } = await repository(
      `${FIRST_COMMIT}; git lfs install --local; git lfs track '*.bin'; echo old >a.bin; git add .; git commit -qm large`,
      WITH_CURRENT_GIT,
    );
    const change = "echo new >a.bin; git commit -qam changed";
    expect(await inside(change)).toMatchObject({ exitCode: 128, stderr: expect.stringContaining("git-lfs") });
    const config = join(project.dir, "config.json");
    writeFileSync(
      config,
      JSON.stringify({ mounts: [{ source: CURRENT_GIT, target: CURRENT_GIT }], env: WITH_CURRENT_GIT }),
    );
    expect(await inside(`git checkout -q a.bin; cat a.bin; ${change}`, ["--config", config])).toEqual(quietly("old"));
    expect(await user(`${STATE}; git show HEAD:a.bin | head -1; rm a.bin; git checkout -q a.bin; cat a.bin`)).toBe(
      "changed\nversion https://git-lfs.github.com/spec/v1\nnew",
    );
  });
});
