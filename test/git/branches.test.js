import { expect, test } from "vitest";
import { User } from "../named/user.js";
import { noDocker } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { skipAll } from "../rig/suites.js";
import { COMMIT, FIRST_COMMIT, quietly, repository, STATE, shell } from "./rig.js";

skipAll(noDocker());

test("two branches are worked on at once, the user's tree is untouched, and uncommitted work is there next time", async () => {
  const { user, inside } = await repository(`${FIRST_COMMIT}; echo mine >file`);
  const work = (name) =>
    inside(`echo ${name} >>file; git commit -qam ${name}; echo ${name} >draft`, ["--branch", name]);
  expect(await Promise.all([work("fix/a"), work("b")])).toEqual([quietly(), quietly()]);
  expect(await user("git status -sb; cat file; git show fix/a:file b:file")).toBe(
    "## main\n M file\nmine\none\nfix/a\none\nb",
  );

  await user(
    "git stash -q; git checkout -q b; echo more >added; git add added; git commit -qm reviewed; git checkout -q main",
  );
  expect(await inside(`${STATE}; cat draft added`, ["--branch", "b"])).toEqual(quietly("reviewed\n?? draft\nb\nmore"));
});

test("a branch's checkout has a subfolder, hidden paths and submodules as the work tree does", async () => {
  const { user, inside } = await repository(
    `git init -q ../library; git -C ../library commit -q --allow-empty -m library; ${FIRST_COMMIT}
    mkdir app; echo one >app/file; echo KEY=1 >app/.env; git add app; git submodule -q add ../library app/library; git commit -qm app`,
  );
  const script = `test ! -e .env || echo visible; git submodule -q update --init; git -C library log --format=%s; ${COMMIT}; git show --format= --name-only`;
  expect(await inside(script, ["--branch", "side", "--hide", ".env"], "app")).toEqual({
    ...quietly("library\napp/file"),
    stderr: expect.stringMatching(/^postern: .*only the folder "app".*\npostern: .*history.*\n$/),
  });
  expect(await user(`git log -1 --format=%s side; ${STATE}`)).toBe("inside\napp");
});

test("undo takes a branch back, and its checkout follows", async () => {
  const { project, user, inside } = await repository();
  expect((await inside(COMMIT, ["--branch", "side", "--snapshot"])).stderr).toContain("1 commit");
  expect((await postern(["undo"], { cwd: project.work, env: project.env })).exitCode).toBe(0);
  expect(await user("git log --format=%s side")).toBe("first");
  expect(await inside(`${STATE}; cat file`, ["--branch", "side"])).toEqual(quietly("first\none"));
});

test("a branch that cannot be had is refused, with the way out", async () => {
  const { project, inside } = await repository(`mkdir plain unborn full; git init -q unborn; cd full; ${FIRST_COMMIT}`);
  await project.sh("echo up; sleep 600", ["--branch", "busy"], { cwd: `${project.work}/full` }).printed("up");
  for (const [folder, branch, fault] of [
    ["plain", "a", "is in no git repository"],
    ["unborn", "a", "has no commit yet"],
    ["full", "main", "is checked out in"],
    ["full", "main/a", "cannot be made"],
    ["full", "a..b", "is no name for a branch"],
    ["full", "busy", "another run is at work"],
  ]) {
    expect(await inside("true", ["--branch", branch], folder)).toMatchObject({
      exitCode: 125,
      stderr: expect.stringContaining(fault),
    });
  }
});

test("a branch's run has its name and its own conversations, and is started from, stopped, merged and pruned by that name", async () => {
  const user = new User();
  const [own, home] = [shell(user.work), ["--home", "claude"]];
  await own(FIRST_COMMIT);
  const here = (...args) => user.postern(args, { cwd: user.work });
  const TALK = "~/.claude/projects/talk";
  const work = `echo shared >~/.claude/settings; echo first >${TALK}; ${COMMIT}; echo draft >new; echo up; sleep 600`;
  await user.sh(work, [...home, "--branch", "fix/a"]).printed("up");
  const look = `cat ~/.claude/settings; cat ${TALK} new 2>/dev/null; echo later >${TALK}`;
  expect((await user.sh(look, home)).stdout).toBe("shared\n");
  expect((await user.sh(look, [...home, "--branch", "other"])).stdout).toBe("shared\n");
  expect((await user.sh(look, [...home, "--branch", "again", "--from", "fix-a"])).stdout).toBe(
    "shared\nfirst\ndraft\n",
  );
  expect((await here("exec", "fix-a", "--", "sh", "-c", `cat ${TALK}`)).stdout).toBe("first\n");

  expect((await here("stop", "fix-a")).stderr).toMatch(
    /^postern: fix-a: .* not committed: new \(postern apply --run fix-a /,
  );
  expect((await here("apply", "--run", "fix-a")).exitCode).toBe(0);
  expect(await own(STATE)).toBe("inside\n?? new");

  expect(await here("prune", "again")).toMatchObject({
    exitCode: 1,
    stdout: expect.stringContaining("not committed (new)"),
  });
  expect((await here("prune", "--yes", "again", "fix-a")).stdout).toContain("Removed 2 of 2");
  expect((await here("prune", "other")).stdout).toContain("Removed 1 of 1");
  for (const args of [
    ["prune", "other"],
    ["run", "--branch", "b", "--from", "other", "true"],
  ])
    expect(await here(...args)).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("no run or branch") });
  expect(await own("git branch --format='%(refname:short)'")).toBe("again\nfix/a\nmain\nother");
});

test("--from a run with no branch takes the home's conversations, and follows no link there", async () => {
  const user = new User();
  await shell(user.work)(FIRST_COMMIT);
  const home = ["--home", "claude"];
  const talk = "mkdir -p ~/.claude/projects/work; echo first >~/.claude/projects/work/talk; echo up; sleep 600";
  await user.sh(talk, [...home, "--name", "plain"]).printed("up");
  const look = (branch) =>
    user.sh("cat ~/.claude/projects/*/*; true", [...home, "--branch", branch, "--from", "plain"]);
  expect((await look("a")).stdout).toBe("first\n");
  const link = "cd ~/.claude; mv projects moved; ln -s moved projects";
  expect((await user.postern(["exec", "plain", "--", "sh", "-c", link])).exitCode).toBe(0);
  expect((await look("b")).stdout).toBe("");
});

test("in a subfolder, the ignore rules above it hold for a branch, and for one that starts from it", async () => {
  const { project, user, inside } = await repository(
    `${FIRST_COMMIT}; echo dist >.gitignore; mkdir -p app/dist; echo one | tee app/file >app/dist/out; git add .; git commit -qm app`,
  );
  expect((await inside("cat dist/out; echo two | tee dist/new >file", ["--branch", "a"], "app")).stdout).toBe("one");
  expect(await inside("git status -s; cat dist/new", ["--branch", "b", "--from", "a"], "app")).toEqual(
    quietly(" M file\ntwo"),
  );
  await postern(["apply", "--run", "b"], { cwd: `${project.work}/app`, env: project.env });
  expect(await user("git status -s; ls app/dist")).toBe(" M app/file\nout");
});

test("run -d waits for --setup, and shows why it failed", async () => {
  const user = new User();
  const start = (setup) => user.sh("sleep 600", ["-d", "--name", "ready", "--setup", setup]);
  expect(await start("seq 100; echo no such table; exit 3")).toMatchObject({
    exitCode: 125,
    stderr: expect.stringMatching(/: 100\n.*: no such table\npostern: --setup failed with exit 3, /),
  });
  expect((await start("touch /tmp/migrated")).exitCode).toBe(0);
  expect((await user.postern(["exec", "ready", "--", "test", "-e", "/tmp/migrated"])).exitCode).toBe(0);
});

test("--setup runs once for each copy and each command, and its failure keeps the command from starting", async () => {
  const { inside } = await repository();
  const setup = ["--setup", "echo 'set up'; test -e ~/mended || { touch ~/mended; exit 3; }"];
  expect(await inside("echo ran", setup)).toEqual({
    exitCode: 125,
    stdout: "",
    stderr: expect.stringMatching(/^set up\npostern: --setup failed with exit 3, /),
  });
  const prepared = { ...quietly("ran"), stderr: "set up\n" };
  expect(await inside("echo ran", setup)).toEqual(prepared);
  expect(await inside("echo ran", setup)).toEqual(quietly("ran"));
  expect(await inside("echo ran", [...setup, "--branch", "side"])).toEqual(prepared);
  expect(await inside("echo ran", ["--setup", "echo set up"])).toEqual(prepared);
});
