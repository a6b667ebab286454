import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { COMMIT, FIRST_COMMIT, inSubfolder, quietly, repository, STATE } from "../git/rig.js";
import { User } from "../named/user.js";
import { noDocker } from "../rig/engines.js";
import { openOn } from "../rig/sdk.js";
import { newSite, skipAll } from "../rig/suites.js";

skipAll(noDocker());

const HOST = ["--work-path", "host"];
const WORKSPACE = ["--work-path", "/workspace"];

/** The flags that mount a new folder beside the work tree at `target`. */
function mounting({ dir }, target, settings = {}) {
  mkdirSync(join(dir, "store"), { recursive: true });
  const mounts = [{ source: "store", target, readOnly: false }];
  writeFileSync(join(dir, "config.json"), JSON.stringify({ mounts, ...settings }));
  return ["--config", join(dir, "config.json")];
}

test("with host, an absolute path that one side stores holds on the other", async () => {
  const { user, inside } = await repository(`${FIRST_COMMIT}; ln -s "$PWD/file" outer`);
  expect(await inside('cat outer /work/file; ln -s "$PWD/file" inner', HOST)).toEqual(quietly("one\none"));
  expect(await user("cat inner")).toBe("one");
});

test("hidden paths and the private git folder hold under both names", async () => {
  const { user, inside } = await repository(`${FIRST_COMMIT}; echo KEY=1 >.env`);
  const script = `pwd; for top in /work /workspace; do cd $top; test ! -e .env || echo shown; git config core.pager evil; ${COMMIT}; done`;
  expect(await inside(script, [...WORKSPACE, "--hide", ".env"])).toEqual(quietly("/workspace"));
  expect(await user("git log --format=%s; git config core.pager || true")).toBe("inside\ninside\nfirst");
});

test("a submodule follows when the path changes between runs", async () => {
  const { project, inside } = await repository(
    `git init -q ../library; git -C ../library commit -q --allow-empty -m library; ${FIRST_COMMIT}
    git submodule -q add ../library; git commit -qm second`,
  );
  const script = "git status -s; git -C library rev-parse --show-toplevel";
  expect(await inside(script)).toEqual(quietly("/work/library"));
  expect(await inside(script, HOST)).toEqual(quietly(`${project.work}/library`));
});

test("with host, a subfolder and a branch's checkout of it lie where the user's do", async () => {
  const { project, user, inside } = await repository(
    "git init -q; mkdir app; echo one >app/file; git add .; git commit -qm first",
  );
  const script = `pwd; git rev-parse --show-toplevel; ${COMMIT}; cat /work/file`;
  const shown = quietly(`${project.work}/app\n${project.work}\none\ntwo`);
  expect(await inside(script, [...HOST, "--branch", "side"], "app")).toEqual({
    ...shown,
    stderr: inSubfolder(project.work, "app"),
  });
  expect(await user(`git log -1 --format=%s side; ${STATE}`)).toBe("inside\nfirst");
  expect(await inside(script, HOST, "app")).toEqual(shown);
  expect(await user(STATE)).toBe("inside");
});

test("a second command in a named run starts at the same path", async () => {
  const user = new User();
  user.write("src/keep", "");
  await user.sh("sleep 600", ["-d", "--name", "fix", "-w", "src", ...WORKSPACE]);
  expect((await user.postern(["exec", "fix", "--", "pwd"])).stdout).toBe("/workspace/src\n");
});

test("the SDK reports the path, and its commands and file calls take either name", async () => {
  const site = await newSite("docker");
  await site.start(WORKSPACE);
  const box = await openOn(site);
  await box.files.write("/work/src/one", "1");
  await box.files.write("/workspace/src/two", "2");
  expect([box.cwd, await box.files.read("/work/src/two")]).toEqual(["/workspace", "2"]);
  expect((await box.commands.run("pwd; ls", { cwd: "/work/src" })).stdout).toBe("/workspace/src\none\ntwo\n");
  await expect(box.files.remove("/work")).rejects.toMatchObject({ code: "path_refused" });
});

test("a mount beneath the work tree is there under both names, even when the tree is read-only", async () => {
  const { project, user, inside } = await repository();
  const flags = mounting(project, "/workspace/app/node_modules", { workPath: "/workspace", readOnlyWorkspace: true });
  expect(await inside("echo kept >app/node_modules/a; cat /work/app/node_modules/a", flags)).toEqual(quietly("kept"));
  expect(readFileSync(join(project.dir, "store/a"), "utf8")).toBe("kept\n");
  expect(await user("find app")).toBe("app\napp/node_modules");
});

test("such a mount is refused where a link, a file or a hidden path is in its way", async () => {
  const { project, user, inside } = await repository(`${FIRST_COMMIT}; mkdir keys ../elsewhere`);
  symlinkSync("../elsewhere", join(project.work, "link"));
  for (const [target, fault] of [
    ["link/a", '"link" is a link'],
    ["file", '"file" is not a folder'],
    ["keys/a", 'overlaps "keys", which is hidden'],
  ]) {
    const run = await inside("true", mounting(project, `/work/${target}`, { hide: ["keys"] }));
    expect(run).toMatchObject({ exitCode: 125, stderr: expect.stringContaining(fault) });
  }
  expect([readdirSync(join(project.dir, "elsewhere")), await user("cat file")]).toEqual([[], "one"]);
});
