import { chmodSync, cpSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { BUSYBOX_IMAGE, noBusybox, noDocker } from "../rig/engines.js";
import * as podman from "../rig/platforms/podman.js";
import { postern, REPOSITORY } from "../rig/programs.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";

describe("on Podman", () => {
  skipAll(podman.skip());

  test("a work tree may have a comma in its path, with a file hidden in it", async () => {
    const site = await newSite("podman");
    site.workspace = join(site.dir, 'tree, "second"');
    mkdirSync(site.workspace);
    for (const name of ["shown", "a,b"]) writeFileSync(join(site.workspace, name), name);
    await site.start([], { warm: 0, hide: ["a,b"] });
    expect(await site.sh("cat shown; ls")).toMatchObject({ exitCode: 0, stdout: "shownshown\n" });
  });
});

describe("the guest's runtime", () => {
  skipAll(noDocker() ?? noBusybox());

  test("comes from an image when the watcher's own Node cannot serve, which is found out once for each build", async () => {
    const project = new Project(testCleanup());
    // What ldd says on a system with musl.
    const ldd = project.write("../bin/ldd", "#!/bin/sh\necho >>$0.calls; echo '\t/lib/ld-musl-x86_64.so.1 (0x7f00)'\n");
    chmodSync(ldd, 0o755);
    const env = {
      ...project.env,
      PATH: `${join(ldd, "..")}:${process.env.PATH}`,
      XDG_CACHE_HOME: join(project.dir, "cache"),
    };
    expect(await project.sh("echo ran", ["--image", BUSYBOX_IMAGE], { env })).toMatchObject({
      exitCode: 0,
      stdout: "ran\n",
    });
    const { stdout } = await postern(["doctor"], { cwd: project.work, env });
    expect(stdout).toMatch(/from the image postern-harness, because .* not linked against glibc/);
    expect(project.read("../bin/ldd.calls")).toBe("\n");

    const upgraded = join(project.dir, "dist");
    cpSync(join(REPOSITORY, "dist"), upgraded, { recursive: true });
    writeFileSync(join(upgraded, "build-id"), "another");
    await project.sh("true", ["--image", BUSYBOX_IMAGE], { env, cli: join(upgraded, "cli.js") });
    expect(project.read("../bin/ldd.calls")).toBe("\n\n");
  });

  test("is refused from an image with no Node, and leaves nothing behind", async () => {
    const project = new Project(testCleanup());
    const env = { POSTERN_GUEST_IMAGE: BUSYBOX_IMAGE, XDG_CACHE_HOME: join(project.dir, "cache") };
    const { exitCode, stderr } = await project.sh("true", [], { env });
    expect([exitCode, stderr]).toEqual([125, expect.stringContaining("set guestImage to one with Node")]);
    expect([readdirSync(join(project.dir, "cache/postern")), await project.containers()]).toEqual([[], []]);
  });
});
