import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FIRST_COMMIT, shell } from "../git/rig.js";
import { gate } from "../rig/durable.js";
import { noDocker } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { skipAll, testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";
import { folderAt } from "./rig.js";

skipAll(noDocker());

function newProject(config = {}) {
  const project = new Project(testCleanup());
  project.env.POSTERN_CONFIG = project.write("../config.json", JSON.stringify(config));
  const own = (args, env) => postern(args, { cwd: project.work, env: { ...project.env, ...env }, all: true });
  return { project, own, user: folderAt(project.work), git: shell(project.work, { HOME: project.dir }) };
}

/** The host's folder that a running sandbox has at `target`. */
const sourceAt = async (project, target) =>
  (await project.containers())[0].Mounts.find(({ Destination }) => Destination === target)?.Source;

const refusal = (text) => ({ exitCode: 125, stderr: expect.stringContaining(text) });

test("--share mounts one folder live, and undo leaves it alone", async () => {
  const { project, user, own } = newProject();
  user.write("var/data/old", "old");
  const run = project.sh(`cp var/data/old var/data/new; touch up; ${gate("var/data/go")}`, ["--share", "var/data"]);
  await user.gets("up");
  expect(await sourceAt(project, "/work/var/data")).toBe(user.path("var/data"));
  user.write("var/data/go");
  expect((await run).exitCode).toBe(0);
  expect((await own(["undo"])).exitCode).toBe(0);
  expect(["up", "var/data/old", "var/data/new"].map(user.read)).toEqual([undefined, "old", "old"]);
  expect((await project.sh("cat var/data/old var/data/new")).stdout).toBe("oldold");
});

test("--share refuses what is missing, a link, outside, hidden or git's", async () => {
  const { project, user, git } = newProject();
  await git(FIRST_COMMIT);
  user.write("data/.env", "secret");
  symlinkSync(project.dir, user.path("link"));
  for (const [flags, cause] of [
    [["--share", "none"], "is no folder of the work tree"],
    [["--share", "link"], "is reached through a link"],
    [["--share", ".."], "work tree"],
    [["--share", ".git"], "git"],
    [["--share", "data", "--hide", "data/.env"], "both hidden and shared"],
  ])
    expect(await project.sh("touch ran", flags), flags.join(" ")).toMatchObject(refusal(cause));
  expect(user.read("ran")).toBe(undefined);
});

test("a shared work tree is the user's own folder, with a private git folder, and refuses hide and review", async () => {
  const { project, user, git } = newProject({ workTree: "shared" });
  await git(FIRST_COMMIT);
  const run = project.sh(
    `git config core.fsmonitor false; git commit -q --allow-empty -m inside; touch up; ${gate("go")}`,
  );
  await user.gets("up");
  expect(await sourceAt(project, "/work")).toBe(project.work);
  user.write("go");
  expect((await run).exitCode).toBe(0);
  expect(await git("git config core.fsmonitor || git log -1 --format=%s")).toBe("inside");
  expect(await project.sh("true", ["--hide", ".env"])).toMatchObject(refusal("hide needs a private copy"));
  expect(await project.sh("true", ["--review"])).toMatchObject(refusal("--review needs a private copy"));
});

test("without protectGit, a sandbox has the user's own git folder, and still a copy of the files", async () => {
  const { project, user, git } = newProject({ protectGit: false });
  await git(FIRST_COMMIT);
  user.write(".env", "secret");
  const script = "git config some.setting kept; echo new >new; git add new; git commit -qm inside; test ! -e .env";
  expect(await project.sh(script, ["--hide", ".env"])).toMatchObject({ exitCode: 0 });
  expect(await git("git config some.setting; git log -1 --format=%s; git status --short")).toBe(
    "kept\ninside\n?? .env",
  );
});

test("prune removes a copy that nobody uses, keeps what is held, and the next run makes another", async () => {
  const { project, user, own } = newProject();
  // So that prune never sees the images of whoever runs the tests.
  const apart = { DOCKER_HOST: `unix://${project.dir}/none.sock`, XDG_CACHE_HOME: join(project.dir, "cache") };
  const prune = () => own(["prune", "--older-than", "0", "--yes"], apart);
  user.write("notes", "first\n");
  const run = project.sh(`echo held >.envrc; touch up; ${gate("go")}`);
  await user.gets("up");
  const tree = await sourceAt(project, "/work");
  await prune();
  expect(existsSync(join(tree, "notes"))).toBe(true);
  user.write("go");
  expect((await run).exitCode).toBe(0);
  const { exitCode, all } = await prune();
  expect([exitCode, existsSync(tree)], all).toEqual([0, false]);
  expect([(await own(["apply"])).exitCode, user.read(".envrc")]).toEqual([0, "held\n"]);
  expect((await project.sh("cat notes")).stdout).toBe("first\n");
});

test("doctor passes on a work tree whose every file is hidden, and records no run", async () => {
  const { user, own } = newProject({ hide: [".env"] });
  user.write(".env", "secret");
  const checks = JSON.parse((await own(["doctor", "--json"])).stdout);
  expect(checks.filter(({ name }) => /work tree/.test(name))).toMatchObject([{ ok: true }, { ok: true }]);
  expect((await own(["diff"])).stderr).toContain("no run is recorded");
});
