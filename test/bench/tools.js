import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { execa } from "execa";
import { CLI, cleanEnv } from "../rig/programs.js";
import { interleave, served, timed } from "./measure.js";
import { timesAsLong, under, within } from "./rows.js";

const CALLS = 50;

/** Each call through `postern mcp`, beside the SDK's call that it makes. */
export async function mcp(cleanup) {
  const { site, postern } = await served(cleanup);
  const box = await postern.open();
  const client = new Client({ name: "bench", version: "1" });
  cleanup.add(() => client.close());
  const start = await timed(async () => {
    const args = ["mcp", "--mailbox", site.mailbox];
    await client.connect(new StdioClientTransport({ command: CLI, args, env: cleanEnv() }));
    await client.listTools();
  });
  async function call(name, input) {
    const { isError, content } = await client.callTool({ name, arguments: input });
    if (isError) throw new Error(content[0].text);
  }
  const works = [
    ["run true", "run", { command: ["true"] }, () => box.commands.run(["true"]), CALLS],
    ["shell", "shell", { command: "true" }, () => box.shell.run("true"), CALLS],
    ["read_file", "read_file", { path: "README.md" }, () => box.files.read("README.md"), CALLS],
    ["run with 15 MB of output", "run", { command: "seq 2000000" }, () => box.commands.run("seq 2000000"), 1],
  ];
  const rows = [under("postern mcp, from its start to its list of tools", start.median, " ms")];
  for (const [work, name, input, direct, count] of works) {
    const repeated = (once) => async () => {
      for (let done = 0; done < count; done++) await once();
    };
    const times = await interleave({ ours: repeated(() => call(name, input)), peer: repeated(direct) }, { rounds: 5 });
    const [ours, peer] = [times.ours, times.peer].map(({ median }) => ({ median: median / count }));
    rows.push(within(`an MCP call: ${work}`, ours, "the SDK", peer, count === 1 ? 50 : 3));
  }
  return rows;
}

/** 20,000 sources of 100 lines, and a log of 2,000,000. */
function largeInputs({ workspace }) {
  const lines = (count, line) => Array.from({ length: count }, (_, n) => `${line(n)}\n`).join("");
  for (let file = 0; file < 20_000; file++) {
    const folder = join(workspace, `large/${file % 40}/${file % 1000}`);
    mkdirSync(folder, { recursive: true });
    const source = lines(100, (n) => `export const value${n} = compute(${file}, ${n});`);
    writeFileSync(join(folder, `${file}.js`), source);
  }
  const log = lines(2_000_000, (n) => `12:00:00 ${n % 9973 ? "info" : "error"} request ${n} took ${n % 997} ms`);
  writeFileSync(join(workspace, "requests.txt"), log);
}

/** The SDK's search in a sandbox, beside ripgrep on this machine. Both have to find the same number of lines. */
export async function grep(cleanup) {
  const { site, postern } = await served(cleanup, [], largeInputs);
  const box = await postern.open();
  const works = [
    ["Postern's docs", "sandbox", "docs"],
    ["Postern's source", "function \\w+Of\\(", "packages"],
    ["20,000 files, 100 matches", "compute\\(1234,", "large"],
    ["20,000 files, 20,000 matches", "value42 ", "large"],
    ["one file of 85 MB", "error.*took 9\\d+", "requests.txt"],
  ];
  const rows = [];
  for (const [work, pattern, path] of works) {
    const counts = new Set();
    const ripgrep = () => execa("rg", ["--hidden", "--line-number", pattern, path], { cwd: site.workspace });
    const ours = async () => counts.add((await box.files.grep(pattern, { path })).matches.length);
    const peer = async () => counts.add((await ripgrep()).stdout.split("\n").length);
    const times = await interleave({ ours, peer }, { rounds: 5 });
    if (counts.size !== 1) throw new Error(`the searches of ${work} differ: ${[...counts]} lines`);
    rows.push(timesAsLong(`grep: ${work}`, times.ours, "ripgrep", times.peer));
  }
  return rows;
}
