import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client as CurrentClient } from "@modelcontextprotocol/client";
import { StdioClientTransport as CurrentTransport } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, test } from "vitest";
import { noDocker } from "../rig/engines.js";
import { uniqueSeconds } from "../rig/processes.js";
import { CLI, cleanEnv, REPOSITORY } from "../rig/programs.js";
import { until } from "../rig/scratch.js";
import { failureOf, gone, sleeping } from "../rig/sdk.js";
import { newSite, testCleanup } from "../rig/suites.js";

async function newClient({ watching = true, platform = "local" } = {}) {
  const site = await newSite(platform);
  if (watching) await site.start([], { warm: 0 });
  const client = new Client({ name: "test-agent", version: "1" });
  const args = [CLI, "mcp", "--mailbox", site.mailbox];
  await client.connect(new StdioClientTransport({ command: process.execPath, args, env: cleanEnv() }));
  testCleanup().add(() => client.close());
  // From now on the client holds every structured result to its tool's schema.
  await client.listTools();
  async function call(name, input = {}, options = undefined) {
    const { content, isError } = await client.callTool({ name, arguments: input }, undefined, options);
    expect(content).toHaveLength(1);
    return isError ? `error ${content[0].text}` : content[0].text;
  }
  return { site, client, call };
}

test("the tools are those on the page, and are offered before there is a watcher", async () => {
  const { site, client, call } = await newClient({ watching: false });
  const table = /## Tools(.*?)## /s.exec(readFileSync(join(REPOSITORY, "docs/sdk.md"), "utf8"))[1];
  const documented = [...table.matchAll(/^\| (`.*?) \|/gm)].flatMap((row) => row[1].match(/\w+/g));
  expect((await client.listTools()).tools.map(({ name }) => name).sort()).toEqual(documented.sort());
  expect(await call("run", { command: "true" })).toMatch(/^error no_watcher: .*postern watch/);
  await site.start([], { warm: 0 });
  expect(await call("run", { command: "true" })).toBe("[exit 0]");
  expect(JSON.parse((await site.cli(["ps", "--json"])).stdout)).toMatchObject([{ op: "open", whoami: "test-agent" }]);
});

test.skipIf(noDocker())("a command's answer says that a file which it wrote is held", async () => {
  const { call } = await newClient({ platform: "docker" });
  expect(await call("run", { command: "echo true >.envrc; echo written" })).toMatch(/^written\n\[exit 0\]\n.*\.envrc/s);
  expect(await call("write_file", { path: "a/.envrc", content: "true" })).toMatch(/^done\n.*a\/\.envrc/s);
  expect(await call("shell", { command: "mkdir b; echo true >b/.envrc" })).toMatch(/^\[exit 0\]\n.*b\/\.envrc/s);
});

test("commands give plain, bounded output, and a failure to run is an error", async () => {
  const { call } = await newClient();
  const coloured = String.raw`printf '\033[31mred\033[0m'; cat >&2; exit 2`;
  expect(await call("run", { command: coloured, stdin: "fed" })).toBe("red\n[stderr]\nfed\n[exit 2]");
  const long = await call("run", { command: "seq 200000; seq 200000 >&2" });
  expect(long).toMatch(/^1\n.*left out.*200000\n\[stderr\]\n1\n.*left out.*200000\n\[exit 0\]$/s);
  expect(Buffer.byteLength(long)).toBeLessThanOrEqual(32 * 1024);
  expect(await call("run", { command: ["sleep", "600"], timeoutMs: 100 })).toBe("[exit 124, stopped by timeout]");
  expect(await call("git", { args: ["--version"] })).toMatch(/^git version/);
  expect(await call("run", { command: ["no-such-program"] })).toMatch(/^error not_found: /);
  expect(await call("run", { command: "true", timeout: 5 })).toMatch(/^error .*timeout/s);
});

test("the file tools write, edit, search, page and remove", async () => {
  const { call } = await newClient();
  await call("make_dir", { path: "empty" });
  await call("write_file", { path: "src/a.txt", content: "one\n\ttwo\n" });
  expect(await call("edit_file", { path: "src/a.txt", oldText: "two", newText: "2" })).toBe("done");
  expect(await call("grep", { pattern: "\\d" })).toBe("src/a.txt:2:\t2");
  expect(await call("grep", { pattern: ".", limit: 1 })).toMatch(/^src\/a.txt:1:one\n\[cut short/);
  expect(await call("find", { glob: "**/*.txt" })).toBe("src/a.txt");
  expect(await call("stat", { path: "src/a.txt" })).toMatch(/^file, 7 bytes, mode \d+, owner \w/);
  await call("remove", { path: "src" });
  expect(await call("list_dir")).toBe("empty/");
  expect(await call("read_file", { path: "../x" })).toMatch(/^error path_refused: /);
  const [path, content] = [`${await call("temp_dir")}/long`, `x${"€".repeat(15_000)}`];
  await call("write_file", { path, content });
  const [, start, offset] = /^(.*)\n\[more follows.* (\d+)\]$/.exec(await call("read_file", { path }));
  expect(start + (await call("read_file", { path, offset: Number(offset) }))).toBe(content);
});

test("text that is not UTF-8 is an error that says how to read it, and a binary file is called one", async () => {
  const { site, call } = await newClient();
  writeFileSync(join(site.workspace, "old"), "caf\xe9 ".repeat(7000), "latin1");
  writeFileSync(join(site.workspace, "wide"), "\ufeffone\ntwo\nthree\n", "utf16le");
  writeFileSync(join(site.workspace, "program"), readFileSync("/bin/sh"));
  expect(await call("read_file", { path: "old" })).toMatch(/^error not_utf8: "old" .*Latin-1.*iconv.*base64/);
  for (const range of [{}, { startLine: 2, endLine: 2 }]) {
    expect(await call("read_file", { path: "wide", ...range })).toMatch(/^error not_utf8: "wide" .*UTF-16.*iconv/);
  }
  expect(await call("read_file", { path: "program" })).toMatch(/^\[a binary file/);
});

test("output that the host's limit cut says so in every tool", async () => {
  const { site, call } = await newClient({ watching: false });
  await site.start([], { warm: 0, limits: { runOutputBytes: 1000 } });
  expect(await call("run", { command: "yes" })).toMatch(/\[exit 125, stopped by output_limit\]$/);
  expect(await call("shell", { command: "yes" })).toMatch(/the rest is left out: .*runOutputBytes/);
  const id = await call("job_start", { command: "yes" });
  expect(await call("job_collect", { id, waitMs: 60_000 })).toMatch(/stopped by output_limit$/);
});

test("a message that is too large ends the server with a reason", async () => {
  const site = await newSite();
  const { stderr } = await site.cli(["mcp"], { input: "x".repeat(11 * 1024 * 1024) });
  expect(stderr).toMatch(/^postern: .*maximum size/);
});

test("the shell, jobs and terminals last between calls", async () => {
  const { call } = await newClient();
  await call("shell", { command: "x=kept" });
  expect(await call("shell", { command: "echo $x; exit 3" })).toMatch(/^kept\n\[exit 3\]\n\[The shell has ended/);
  const id = await call("job_start", { command: "echo built" });
  expect(await call("job_collect", { id, waitMs: 50_000 })).toBe(`built\n[${id} exited, exit 0]`);
  expect(await call("job_stop", { id: await call("job_start", { command: ["sleep", "600"] }) })).toMatch(
    /stopped, exit 143/,
  );
  const name = "t";
  await call("terminal_open", { name, command: String.raw`read word; printf '\033[1mgot %s' $word` });
  expect(await call("terminal_resize", { name, cols: 40, rows: 5 })).toBe("resized");
  await call("terminal_input", { name, text: "it\n" });
  await until(async () => (await call("terminal_screen", { name })) === "it\ngot it");
  expect(await call("terminal_read", { name })).toBe("it\ngot it");
  expect(await call("terminal_read", { name, waitMs: 50_000 })).toMatch(/ended with exit 0/);
  expect(await call("terminal_close", { name })).toBe("[closed]");
});

test.for(["run", "shell"])("cancelling %s stops its command, and the server carries on", async (tool) => {
  const { call } = await newClient();
  const [seconds, stopper] = [uniqueSeconds(), new AbortController()];
  const cancelled = failureOf(call(tool, { command: `sleep ${seconds}` }, { signal: stopper.signal }));
  await sleeping(seconds);
  stopper.abort();
  await cancelled;
  await gone(seconds);
  expect(await call(tool, { command: "echo next" })).toBe("next\n[exit 0]");
});

test("a lost sandbox is replaced with a note, and a client that leaves takes the sandbox with it", async () => {
  const { site, client, call } = await newClient();
  await call("run", { command: "true" });
  const listed = async () => JSON.parse((await site.cli(["ps", "--json"])).stdout);
  await site.cli(["cancel", String((await listed())[0].n)]);
  await until(async () => (await call("run", { command: "true" })).startsWith("[The sandbox was lost"));
  const seconds = uniqueSeconds();
  await call("job_start", { command: ["sleep", seconds] });
  const [{ n }] = await listed();
  await client.close();
  await gone(seconds);
  expect(await until(() => site.read(`req-${n}.exit`))).toBe("0\n");
});

test("every tool has an output schema and says whether it reads or destroys", async () => {
  const { client } = await newClient({ watching: false });
  const { tools } = await client.listTools();
  const named = (wanted) => tools.filter(wanted).map(({ name }) => name);
  expect(named(({ outputSchema }) => outputSchema?.type !== "object")).toEqual([]);
  expect(named(({ annotations }) => annotations.readOnlyHint).join(" ")).toBe(
    "job_collect read_file stat list_dir find grep terminal_read terminal_screen",
  );
  expect(named(({ annotations }) => !annotations.readOnlyHint && !annotations.destructiveHint).join(" ")).toBe(
    "make_dir temp_dir terminal_resize",
  );
});

test("read_file gives a range of lines, in pages that end with a whole line", async () => {
  const { call } = await newClient();
  await call("run", { command: "seq 400000 >n; printf 'a\\r\\nb' >crlf" });
  const read = (range, path = "n") => call("read_file", { path, ...range });
  expect([await read({ startLine: 300_000, endLine: 300_001 }), await read({ endLine: 1 })]).toEqual([
    "300000\n300001\n",
    "1\n",
  ]);
  expect([await read({ endLine: 1 }, "crlf"), await read({ startLine: 2, endLine: 9 }, "crlf")]).toEqual([
    "a\r\n",
    "b",
  ]);
  const [, last, next] = /(\d+)\n\[more follows: read on with startLine (\d+)\]$/.exec(await read({ startLine: 7 }));
  expect(Number(next)).toBe(Number(last) + 1);
  expect(await read({ startLine: 400_001 })).toMatch(/^error invalid_request: .*past the end/);
  expect(await read({ startLine: 2, endLine: 1 })).toMatch(/^error invalid_request: endLine/);
});

test.for([
  ["2026-07-28", { mode: { pin: "2026-07-28" } }],
  ["2025-11-25", { mode: "legacy" }],
])(
  "a client of protocol %s gets progress and a structured result, and can cancel",
  async ([version, versionNegotiation]) => {
    const site = await newSite();
    await site.start([], { warm: 0 });
    const client = new CurrentClient({ name: "current-agent", version: "1" }, { versionNegotiation });
    const args = [CLI, "mcp", "--mailbox", site.mailbox];
    await client.connect(new CurrentTransport({ command: process.execPath, args, env: cleanEnv() }));
    testCleanup().add(() => client.close());
    expect(client.getNegotiatedProtocolVersion()).toBe(version);
    const run = (command, options) => client.callTool({ name: "run", arguments: { command } }, options);

    const onprogress = ({ message }) => message === "compiling" && writeFileSync(join(site.workspace, "go"), "");
    const waits = "echo compiling; until test -e go; do sleep 0.05; done; exit 3";
    const { structuredContent } = await run(waits, { onprogress, resetTimeoutOnProgress: true });
    expect(structuredContent).toEqual({
      exitCode: 3,
      stdout: "compiling\n",
      stderr: "",
      timedOut: false,
      truncated: false,
    });
    expect(JSON.parse((await site.cli(["ps", "--json"])).stdout)).toMatchObject([{ whoami: "current-agent" }]);

    const [seconds, stopper] = [uniqueSeconds(), new AbortController()];
    const cancelled = failureOf(run(`sleep ${seconds}`, { signal: stopper.signal }));
    await sleeping(seconds);
    stopper.abort();
    await Promise.all([cancelled, gone(seconds)]);
  },
);
