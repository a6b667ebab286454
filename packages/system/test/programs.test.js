import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { markWritable, openInputFile, openOutputFile, runProgram, VARIABLES } from "../src/index.ts";

let dir;
const at = (path) => join(dir, path);
const onPath = (...folders) => ({ from: { PATH: [...folders, "/usr/bin", "/bin"].join(":") } });

function write(path, text) {
  fs.mkdirSync(dirname(at(path)), { recursive: true });
  fs.writeFileSync(at(path), text, { mode: 0o755 });
}
const script = (path, body = `echo ${path}`) => write(path, `#!/bin/sh\n${body}\n`);

beforeEach(() => {
  dir = scratch(testCleanup());
  vi.stubEnv("XDG_STATE_HOME", at("state"));
  script("tree/bin/tool");
  script("home/.nvm/bin/tool");
  markWritable(at("tree"));
});
afterEach(() => vi.unstubAllEnvs());

test("a program is not taken from a work tree, by any way there", async () => {
  script("project/node_modules/.bin/tool");
  script("project/.venv/bin/tool");
  write("project/.venv/pyvenv.cfg", "");
  fs.symlinkSync("tree/bin", at("into"));
  script("other/tool");
  fs.symlinkSync("../other", at("tree/out"));
  fs.symlinkSync("tree/out", at("through"));
  fs.mkdirSync(at("links"));
  fs.symlinkSync("../tree/bin/tool", at("links/tool"));
  write("wrapped/tool", `#!${at("tree/bin/tool")}\n`);
  const projects = ["project/node_modules/.bin", "project/.venv/bin"];
  const unsafe = ["", ".", ...["tree/bin", "into", "through", "links", "wrapped", ...projects].map(at)];
  const options = { ...onPath(...unsafe, at("home/.nvm/bin")), cwd: at("tree/bin") };
  expect((await runProgram("tool", [], options)).stdout).toBe("home/.nvm/bin/tool");
});

test("what a program starts in turn is not taken from a work tree, and a linked program's neighbours still run", async () => {
  script("linked/neighbour");
  fs.symlinkSync("../tree/bin/tool", at("linked/first"));
  fs.symlinkSync("first", at("linked/tool"));
  const options = onPath("", at("tree/bin"), at("linked"), at("home/.nvm/bin"));
  const { stdout } = await runProgram("sh", ["-c", "env tool; neighbour"], { ...options, cwd: at("tree/bin") });
  expect(stdout).toBe("home/.nvm/bin/tool\nlinked/neighbour");
});

test("another process's work tree is avoided from when it is marked", async () => {
  script("earlier/tool");
  const options = onPath(at("earlier"));
  expect((await runProgram("tool", [], options)).stdout).toBe("earlier/tool");
  write(`state/postern/writable-v1${at("earlier")}/.sandbox-writable`, "");
  fs.appendFileSync(at("state/postern/writable-v1/.changes"), ".");
  const refused = await runProgram("tool", [], options);
  expect(refused).toMatchObject({ code: "untrusted_program", failure: expect.stringContaining(at("earlier/tool")) });
  expect((await runProgram("no-such-tool", [], options)).code).toBe("ENOENT");
});

test("a program gets only the variables that it needs, and starts outside the work tree", async () => {
  const from = {
    ...onPath().from,
    HOME: at("home"),
    TMPDIR: at("tree/tmp"),
    ANTHROPIC_API_KEY: "key",
    NODE_OPTIONS: "--require=x",
    NPM_CONFIG_REGISTRY: "users",
    npm_config_registry: "projects",
    npm_execpath: "npm",
  };
  const { stdout } = await runProgram("env", [], { from, inherit: [VARIABLES.npm], env: { OWN: "1" } });
  expect(stdout.match(/^\w+/gm).sort()).toEqual(["HOME", "NPM_CONFIG_REGISTRY", "OWN", "PATH"]);
  expect((await runProgram("pwd", [])).stdout).toBe("/");
});

test("a program's input, failure, timeout and flood are reported", async () => {
  const lines = [];
  const options = { input: "in", onStderrLine: (line) => lines.push(line) };
  const failed = await runProgram("sh", ["-c", "cat; echo bad >&2; exit 3"], options);
  expect([failed.stdout, lines, failed.exitCode, failed.failure]).toEqual(["in", ["bad"], 3, "sh exited with 3"]);
  expect((await runProgram("sleep", ["600"], { timeout: 10 })).code).toBe("ETIMEDOUT");
  expect((await runProgram("sleep", ["600"], { signal: AbortSignal.timeout(50) })).exitCode).toBeUndefined();
  expect((await runProgram("yes", [], { maxBytes: 1000 })).code).toBe("ENOBUFS");
});

test("a file that the host writes in a work tree is a plain file, reached through no link", async () => {
  write("home/precious", "kept");
  fs.symlinkSync("../home", at("tree/logs"));
  fs.symlinkSync("../home/precious", at("tree/soft"));
  fs.linkSync(at("home/precious"), at("tree/hard"));
  await execa("mkfifo", [at("tree/fifo")]);
  for (const name of ["logs/precious", "logs/new", "soft", "hard", "fifo"]) {
    expect(() => openOutputFile(at(`tree/${name}`), "the log", { append: false }), name).toThrow("cannot be opened");
  }
  for (const name of ["logs/precious", "soft", "fifo"]) expect(() => openInputFile(at(`tree/${name}`)), name).toThrow();
  expect([fs.readFileSync(at("home/precious"), "utf8"), fs.existsSync(at("home/new"))]).toEqual(["kept", false]);
  fs.symlinkSync("tree", at("alias"));
  for (const path of ["tree/bin/log", "alias/bin/log"]) {
    const fd = openOutputFile(at(path), "the log");
    fs.writeSync(fd, "line\n");
    fs.closeSync(fd);
  }
  expect(fs.readFileSync(openInputFile(at("tree/bin/log")), "utf8")).toBe("line\nline\n");
});
