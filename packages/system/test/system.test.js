import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { scratch, until } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";

describe.for([true, false])("with /proc: %s", (HAS_PROC) => {
  let system;
  beforeAll(async () => {
    vi.resetModules();
    vi.doMock("../src/paths.ts", async (actual) => ({ ...(await actual()), HAS_PROC }));
    system = await import("../src/index.ts");
  });

  test("a folder that is out of reach has no names", () => {
    const dir = scratch(testCleanup());
    fs.symlinkSync("loop", join(dir, "loop"));
    expect(system.namesIn(join(dir, "loop/runs"))).toEqual([]);
  });

  test("a folder can be listed while another process keeps removing it", async () => {
    const dir = scratch(testCleanup());
    const flips = `fs.writeFileSync("started", ""); for (let n = 0; n < 5e6; n++) { fs.mkdirSync("runs"); fs.rmdirSync("runs"); }`;
    const flipper = execa(process.execPath, ["-e", flips], { cwd: dir, reject: false });
    testCleanup().add(() => flipper.kill() && flipper);
    await until(() => system.namesIn(dir).includes("started"));
    expect(Array.from({ length: 5000 }, () => system.namesIn(join(dir, "runs"))).flat()).toEqual([]);
  });

  test("nothing is written through a link that takes a folder's place, however often it is swapped", async () => {
    const dir = scratch(testCleanup());
    for (const name of ["tree/folder", "outside"]) fs.mkdirSync(join(dir, name), { recursive: true });
    fs.symlinkSync("../outside", join(dir, "tree/link"));
    const swaps = `for (let n = 0; n < 5e6; n++) for (const name of ["folder", "link"]) {
      fs.renameSync(name, "place"); fs.renameSync("place", name); }`;
    const swapper = execa(process.execPath, ["-e", swaps], { cwd: join(dir, "tree"), reject: false });
    testCleanup().add(() => swapper.kill() && swapper);
    const [tree, before] = [new system.UntrustedFolder(join(dir, "tree")), process.cwd()];
    let written = 0;
    function attempt() {
      let folder;
      try {
        folder = tree.enter("place");
        folder.at("file", (place) => fs.writeFileSync(place, ""));
        written++;
      } catch (error) {
        if (!["ENOENT", "ENOTDIR", "ELOOP"].includes(error.code)) throw error;
      } finally {
        folder?.close();
      }
    }
    await until(() => Array.from({ length: 5000 }, attempt) && written > 20);
    tree.close();
    expect([fs.readdirSync(join(dir, "outside")), process.cwd()]).toEqual([[], before]);
  });

  test("a folder that was swapped for a link leads nowhere else, and a deleted one is gone", () => {
    const dir = scratch(testCleanup());
    for (const name of ["held", "outside"]) fs.mkdirSync(join(dir, name));
    fs.writeFileSync(join(dir, "outside/secret"), "");
    const folder = new system.UntrustedFolder(join(dir, "held"));
    expect(folder.deleted).toBe(false);
    fs.rmdirSync(join(dir, "held"));
    fs.symlinkSync("outside", join(dir, "held"));
    expect(() => folder.at("secret", fs.readFileSync)).toThrow("ENOENT");
    expect(folder.deleted).toBe(true);
    folder.close();
  });

  function twoTrees() {
    const dir = scratch(testCleanup());
    for (const name of ["one/a", "two", "outside"]) fs.mkdirSync(join(dir, name), { recursive: true });
    for (const name of ["one/a/file", "outside/file"]) fs.writeFileSync(join(dir, name), name, { mode: 0o600 });
    fs.symlinkSync("../../outside", join(dir, "one/a/out"));
    fs.symlinkSync("../../outside/file", join(dir, "one/a/soft"));
    const [one, two] = ["one", "two"].map((name) => new system.UntrustedFolder(join(dir, name)));
    testCleanup().add(() => [one, two].map((folder) => folder.close()));
    return { dir, one, two };
  }

  test("files are made, linked, moved and removed by nested paths, also between two folders", () => {
    const { dir, one, two } = twoTrees();
    two.enter("x/y", { create: true }).close();
    one.link("a/file", "x/second", two);
    one.rename("a/file", "x/y/moved", two);
    one.rename("a/soft", "x/soft", two);
    two.chmod("x/second", 0o751);
    expect(two.stat("x/y/moved")).toMatchObject({ nlink: 2, mode: 0o100751 });
    expect(String(two.readFile("x/y/moved", 5).bytes)).toBe("one/a");
    expect(String(two.readlink("x/soft"))).toBe("../../outside/file");
    expect(() => two.create("x/soft")).toThrow("EEXIST");
    expect(() => two.link("x/second", "x/soft")).toThrow("EEXIST");
    expect(() => two.rename("x/second", "x")).toThrow(/EISDIR|ENOTEMPTY/);
    expect([two.list(), two.list("x").sort()]).toEqual([["x"], ["second", "soft", "y"]]);
    one.removeTree("a");
    expect([one.list(), fs.readdirSync(join(dir, "outside"))]).toEqual([[], ["file"]]);
  });

  test("no call follows a link or leaves the folder, and each failure names the real path", () => {
    const { dir, one, two } = twoTrees();
    const calls = [
      ...["enter", "list", "entries"].map((call) => () => one[call]("a/out")),
      ...["open", "readFile", "chmod"].flatMap((call) =>
        ["a/out/file", "a/soft"].map((path) => () => one[call](path, 0)),
      ),
      ...["create", "mkdir", "readlink", "rmdir"].map((call) => () => one[call]("a/out/new")),
      ...["rename", "link"].flatMap((call) => [
        () => one[call]("a/out/file", "new", two),
        () => one[call]("a/file", "a/out/new"),
        () => one[call]("a/missing", "new", two),
      ]),
      () => one.symlink("x", "a/out/new"),
      () => one.open("a/../../outside/file"),
      () => one.list(".."),
    ];
    for (const call of calls) {
      expect(call).toThrow(join(dir, "one"));
      expect(call).not.toThrow("/proc/self");
    }
    one.removeTree("a/out/file");
    expect([one.stat("a/out/file"), one.unlink("a/out/file")]).toEqual([undefined, false]);
    expect(fs.readdirSync(join(dir, "outside"))).toEqual(["file"]);
    expect(fs.statSync(join(dir, "outside/file"))).toMatchObject({ mode: 0o100600, nlink: 1 });
  });

  test("a socket is dialled, but not through a link of either kind", async () => {
    const dir = scratch(testCleanup());
    const server = createServer((socket) => socket.end("hello"));
    await once(server.listen(join(dir, "real")), "listening");
    testCleanup().add(() => server.close());
    expect(String(await system.dialWithoutLinks(join(dir, "real")).end().toArray())).toBe("hello");
    fs.symlinkSync("real", join(dir, "soft"));
    expect(system.dialWithoutLinks(join(dir, "soft"))).toBeUndefined();
    fs.linkSync(join(dir, "real"), join(dir, "hard"));
    expect(system.dialWithoutLinks(join(dir, "hard"))).toBeUndefined();
  });

  test("a process is seen running, stopped and ended", async () => {
    const child = execa("sleep", ["600"], { reject: false, detached: true });
    testCleanup().add(() => child.kill("SIGKILL"));
    expect(system.processFacts(child.pid)).toMatchObject({ stopped: false, group: child.pid, foreground: undefined });
    child.kill("SIGSTOP");
    await until(() => system.processFacts(child.pid).stopped);
    child.kill("SIGKILL");
    await child;
    expect(system.processFacts(child.pid)).toBeUndefined();
    expect(system.processWorld()).toEqual({ pid: process.pid, world: expect.stringMatching(/\d/) });
  });
});
