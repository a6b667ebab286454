import { chmodSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { describe, expect, test, vi } from "vitest";
import { markOf } from "../../packages/system/src/writable-folders.ts";
import { CLI, cleanEnv } from "../rig/programs.js";
import { newSite, testCleanup } from "../rig/suites.js";
import { Project } from "../run/project.js";

// Node looks for --env-file among all of its arguments, even after the script's name.
test.for([
  ["run", "--runner", "local", "echo"],
  ["run", "--runner", "local", "--allow", "example.com", "echo"],
  ["launch", "echo"],
])("with `postern %s`, a command's --env-file never reaches Node on the host", async (words) => {
  const project = new Project(testCleanup());
  const mark = join(project.dir, "ran");
  project.write("x.cjs", `require("fs").writeFileSync(${JSON.stringify(mark)}, "")`);
  project.write(".env", "NODE_OPTIONS=--require ./x.cjs\n");
  const site = await newSite();
  if (words[0] === "launch") await site.start();
  const env = cleanEnv({ ...project.env, POSTERN_MAILBOX: site.mailbox });
  const options = { cwd: project.work, env, extendEnv: false, stdin: "ignore" };
  const { stdout } = await execa(CLI, [...words, "--env-file=.env", "--env-file", "absent"], options);
  expect(stdout).toBe("--env-file=.env --env-file absent");
  expect(existsSync(mark)).toBe(false);
});

test("a launcher's Node does not read NODE_EXTRA_CA_CERTS, and -e still passes it on", async () => {
  const site = await newSite();
  await site.start();
  // Node warns of a file that it cannot load.
  const env = cleanEnv({ POSTERN_MAILBOX: site.mailbox, NODE_EXTRA_CA_CERTS: "/absent/a b.pem" });
  const args = ["launch", "-e", "NODE_EXTRA_CA_CERTS", "printenv", "NODE_EXTRA_CA_CERTS"];
  const { stdout, stderr } = await execa(CLI, args, { env, extendEnv: false, stdin: "ignore" });
  expect([stdout, stderr]).toEqual(["/absent/a b.pem", ""]);
});

describe("the CLI's first lines", () => {
  function setUp() {
    const project = new Project(testCleanup());
    const ran = join(project.dir, "ran");
    const plant = (path) => {
      const file = project.write(path, `#!/bin/sh\necho >${ran}\n`);
      chmodSync(file, 0o755);
      return dirname(file);
    };
    const link = (target, path) => {
      mkdirSync(dirname(join(project.dir, path)), { recursive: true });
      symlinkSync(target, join(project.dir, path));
      return join(project.dir, path);
    };
    const marked = (folder) => {
      vi.stubEnv("XDG_STATE_HOME", project.state);
      const mark = markOf(folder);
      vi.unstubAllEnvs();
      mkdirSync(dirname(mark), { recursive: true });
      writeFileSync(mark, "");
      return folder;
    };
    const start = (env, args = ["--version"]) =>
      execa(CLI, args, {
        cwd: project.work,
        env: cleanEnv({ ...project.env, ...env }),
        extendEnv: false,
        reject: false,
      });
    return { project, ran, plant, link, marked, start };
  }

  test.for(
    Object.entries({
      "the current folder": ({ plant }) => plant("tools/node"),
      "an empty entry": ({ plant }) => plant("node") && "",
      "a relative entry": ({ plant }) => plant("../tools/node") && "../tools",
      "node_modules/.bin": ({ plant }) => plant("../node_modules/.bin/node"),
      "a virtual environment": ({ project, plant }) => project.write("../v/pyvenv.cfg", "") && plant("../v/bin/node"),
      "another work tree": ({ plant, marked }) => `${marked(dirname(plant("../other tree/bin/node")))}/bin/`,
      "a link to a folder of one": ({ plant, marked, link }) => link(marked(plant("../other/node")), "linked"),
      "links to a file of one": ({ plant, marked, link }) => {
        link(`${marked(plant("../other/node"))}/node`, "between/node");
        return dirname(link("../between/node", "bin/node"));
      },
    }),
  )("pass over a node in %s", async ([, entryOf]) => {
    const parts = setUp();
    const started = await parts.start({ PATH: `${entryOf(parts)}:${process.env.PATH}` });
    expect(started).toMatchObject({ exitCode: 0, stdout: expect.stringMatching(/^\d+\.\d+/), stderr: "" });
    expect(existsSync(parts.ran)).toBe(false);
  });

  test("follow a link to a node outside, and run no other program of the PATH", async () => {
    const { ran, plant, link, start } = setUp();
    const PATH = `${plant("tools/readlink")}:${dirname(link(process.execPath, "bin/node"))}`;
    expect(await start({ PATH })).toMatchObject({ exitCode: 0, stderr: "" });
    expect(existsSync(ran)).toBe(false);
  });

  test("ask a version manager for its node away from the current folder", async () => {
    const { project, ran, plant, start } = setUp();
    plant("chosen");
    const shim = project.write(
      "../shims/node",
      `#!/bin/sh\n[ -e chosen ] && exec ./chosen\nexec ${process.execPath} "$@"\n`,
    );
    chmodSync(shim, 0o755);
    expect(await start({ PATH: dirname(shim) })).toMatchObject({ exitCode: 0, stderr: "" });
    expect(existsSync(ran)).toBe(false);
  });

  test("say so when there is no other node", async () => {
    const { ran, plant, start } = setUp();
    const started = await start({ PATH: plant("node_modules/.bin/node") });
    expect(started).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("install Node elsewhere") });
    expect(existsSync(ran)).toBe(false);
  });

  test("keep of NODE_OPTIONS only what names no file", async () => {
    const { project, ran, start } = setUp();
    project.write("x.cjs", `require("fs").writeFileSync(${JSON.stringify(ran)}, "")`);
    const NODE_OPTIONS = "--require ./x.cjs --max-old-space-size=900 -r ./x.cjs --import=./x.cjs";
    const started = await start({ NODE_OPTIONS }, [
      "run",
      "--runner=local",
      "-eNODE_OPTIONS",
      "printenv",
      "NODE_OPTIONS",
    ]);
    expect(started.stdout.trim(), started.stderr).toBe("--max-old-space-size=900");
    expect(existsSync(ran)).toBe(false);
  });
});
