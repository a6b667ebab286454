import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { gate } from "../rig/durable.js";
import { noDocker } from "../rig/engines.js";
import { postern } from "../rig/programs.js";
import { failureOf, openOn } from "../rig/sdk.js";
import { loadPlatform, skipAll, testCleanup } from "../rig/suites.js";
import { containersUnder, Project } from "../run/project.js";
import { folderAt, homeGate, homeOf, mountAt, newTree } from "./rig.js";

skipAll(noDocker());

/** The watcher has the work tree through FUSE, and gets no event for what the user writes beneath that. */
async function onShare() {
  const tree = await newTree();
  const view = join(tree.site.dir, "view");
  await mountAt(view, "bindfs", "-o", "attr_timeout=0,entry_timeout=0,negative_timeout=0", tree.site.workspace);
  tree.site.workspace = view;
  return tree;
}

describe.for([
  ["with file events", () => newTree(), undefined],
  ["on a share with no events", onShare, (await loadPlatform("no-events")).skip()],
  ["the portable way", () => newTree("portable"), (await loadPlatform("portable")).skip()],
])("a copy kept in step %s", ([, prepare, reason]) => {
  skipAll(reason);

  test("shows each side the other's changes while a command runs", async () => {
    const { site, user } = await prepare();
    user.write("old/file", "old");
    await site.start();
    const running = site.sh(`touch up; ${gate("new/deep/go")}; mv old moved; until [ ! -e up ]; do sleep 0.05; done`);
    await user.gets("up");
    user.write("new/deep/go");
    await user.gets("moved/file", "old");
    await expect.poll(() => user.read("old/file")).toBe(undefined);
    user.remove("up");
    expect(await running).toMatchObject({ exitCode: 0, stderr: "" });
  });

  test("has earlier writes in before each command and file operation, and theirs home before the answer", async () => {
    const { site, user } = await prepare();
    await site.start();
    const box = await openOn(site);
    for (let turn = 0; turn < 15; turn++) {
      user.write("given", `a${turn % 10}`);
      await box.commands.run(`mkdir -p out/${turn}; cp given out/${turn}/seen; cp given last`);
      expect([user.read(`out/${turn}/seen`), user.read("last")]).toEqual(Array(2).fill(`a${turn % 10}`));
      user.write("last", `b${turn % 10}`);
      expect(await box.files.read("last")).toBe(`b${turn % 10}`);
      await box.files.write("given", `c${turn % 10}`);
      expect(user.read("given")).toBe(`c${turn % 10}`);
      await box.shell.run(`rm -r out/${turn}`);
      expect(user.read(`out/${turn}/seen`)).toBe(undefined);
    }
  });
});

describe("a file that both sides changed", () => {
  /** Both write while the watcher is stopped, so that neither has seen the other's version. */
  async function collide(launch) {
    const tree = await newTree();
    const { site, user } = tree;
    const home = homeOf(site.root);
    user.write("notes", "first\n");
    await site.start();
    const answer = launch(site, `touch ~/up; ${homeGate("go")}; echo theirs >notes; touch ~/done`);
    await home.gets("up");
    process.kill(site.watcher.pid, "SIGSTOP");
    user.write("notes", "mine\n");
    home.write("go");
    await home.gets("done");
    process.kill(site.watcher.pid, "SIGCONT");
    return { ...tree, answer: await answer };
  }
  const WAY_OUT = expect.stringContaining("postern apply notes");

  test("stays the user's, gives 125 and a notice in the result, and the sandbox's can be applied", async () => {
    const { user, own, answer } = await collide((site, script) => site.ask({ argv: ["sh", "-c", script] }));
    expect(answer).toMatchObject({ exit: 125, error: "not_home", notices: [WAY_OUT] });
    expect(user.read("notes")).toBe("mine\n");
    expect((await own("diff")).stdout).toMatch(/^\+theirs$/m);
    expect([(await own("apply", "notes")).exitCode, user.read("notes")]).toEqual([0, "theirs\n"]);
    expect([(await own("undo")).exitCode, user.read("notes")]).toEqual([0, "mine\n"]);
  });

  test("is named on the launcher's stderr", async () => {
    const { answer } = await collide((site, script) => site.sh(script));
    expect(answer).toMatchObject({ exitCode: 125, stderr: WAY_OUT });
  });

  test("is named by the SDK", async () => {
    const { answer } = await collide(async (site, script) => failureOf((await openOn(site)).commands.run(script)));
    expect(answer).toMatchObject({ code: "not_home", message: WAY_OUT, result: { notices: [WAY_OUT] } });
  });
});

test("two runs at once take two copies, see each other through the user's folder, and are undone apart", async () => {
  const project = new Project(testCleanup());
  const user = folderAt(project.work);
  const runs = [
    project.sh(`touch one; ${gate("two")}; ${gate("go")}`),
    project.sh(`${gate("one")}; touch two; ${gate("go")}`),
  ];
  await user.gets("two");
  const trees = (await containersUnder(project.dir)).map(
    ({ Mounts }) => Mounts.find(({ Destination }) => Destination === "/work").Source,
  );
  expect(new Set([...trees, project.work]).size).toBe(3);
  user.write("go");
  expect((await Promise.all(runs)).map(({ exitCode }) => exitCode)).toEqual([0, 0]);
  expect((await postern(["undo"], { cwd: project.work, env: project.env })).exitCode).toBe(0);
  expect([[user.read("one"), user.read("two")].sort(), user.read("go")]).toEqual([["", undefined], ""]);
});
