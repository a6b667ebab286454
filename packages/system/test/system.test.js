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

  test("nothing is written through a link that takes a folder's place, however often it is swapped", async () => {
    const dir = scratch(testCleanup());
    for (const name of ["tree/folder", "outside"]) fs.mkdirSync(join(dir, name), { recursive: true });
    fs.symlinkSync("../outside", join(dir, "tree/link"));
    const swaps = `for (let n = 0; n < 5e6; n++) for (const name of ["folder", "link"]) {
      fs.renameSync(name, "place"); fs.renameSync("place", name); }`;
    const swapper = execa(process.execPath, ["-e", swaps], { cwd: join(dir, "tree"), reject: false });
    testCleanup().add(() => swapper.kill() && swapper);
    const [tree, before] = [system.OpenFolder.open(join(dir, "tree")), process.cwd()];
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
    const folder = system.OpenFolder.open(join(dir, "held"));
    expect(folder.gone).toBe(false);
    fs.rmdirSync(join(dir, "held"));
    fs.symlinkSync("outside", join(dir, "held"));
    expect(() => folder.at("secret", fs.readFileSync)).toThrow("ENOENT");
    expect(folder.gone).toBe(true);
    folder.close();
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
