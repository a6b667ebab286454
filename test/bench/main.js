// make bench ARGS="--runs 3 --json fresh open": the names choose among the groups below; with none, all run.
import { availableParallelism, cpus, release } from "node:os";
import { parseArgs } from "node:util";
import { docker } from "../rig/engines.js";
import { Cleanup } from "../rig/scratch.js";
import { agent } from "./agent.js";
import { branch } from "./branch.js";
import { copy, copyOfShare, largeCopy } from "./copy.js";
import { launchers, sandboxes, waiting } from "./crowds.js";
import { egress } from "./egress.js";
import { trees, writes } from "./files.js";
import { fresh, keystroke, native, open, polling, run, sustained } from "./latency.js";
import { exec, flood, list, terminal } from "./named.js";
import { port } from "./ports.js";
import { connections, install, installOverTls } from "./proxy.js";
import { medians, table } from "./rows.js";
import { service, stack } from "./services.js";
import { grep, mcp } from "./tools.js";
import { history, idle, log, memory, stdout } from "./volume.js";

const GROUPS = {
  fresh,
  sustained,
  native,
  run,
  open,
  exec,
  stdout,
  trees,
  writes,
  keystroke,
  polling,
  history,
  idle,
  memory,
  egress,
  port,
  log,
  install,
  "install-tls": installOverTls,
  sandboxes,
  launchers,
  waiting,
  connections,
  copy,
  branch,
  "copy-large": largeCopy,
  "copy-share": copyOfShare,
  terminal,
  flood,
  list,
  mcp,
  grep,
  agent,
  service,
  stack,
};

const { values, positionals } = parseArgs({
  options: { json: { type: "boolean" }, runs: { type: "string", default: "1" } },
  allowPositionals: true,
});
const unknown = positionals.find((name) => !Object.hasOwn(GROUPS, name));
if (unknown) throw new Error(`no group is named ${unknown}: use ${Object.keys(GROUPS).join(", ")}`);

async function measure(name) {
  console.error(`measuring ${name}`);
  const cleanup = new Cleanup();
  try {
    const rows = await GROUPS[name](cleanup);
    // At once too, so that a bench that is stopped has shown what it has.
    for (const { work, shown, unit } of rows) console.error(`  ${work}: ${shown}${unit}`);
    return rows;
  } catch (error) {
    process.exitCode = 1;
    return [{ work: name, shown: `not measured: ${error.message.split("\n")[0]}` }];
  } finally {
    await cleanup.run();
  }
}

const all = [];
for (let done = 0; done < Number(values.runs); done++) {
  for (const name of positionals.length > 0 ? positionals : Object.keys(GROUPS)) all.push(...(await measure(name)));
}
const rows = medians(all);

const versions = await docker(["version", "--format", "Docker {{.Server.Version}} with CLI {{.Client.Version}}"]);
const machine = `${availableParallelism()} cores of ${cpus()[0].model}, Linux ${release()}, Node ${process.version}, ${versions}`;
console.log(values.json ? JSON.stringify({ machine, rows }, null, 2) : `${machine}\n\n${table(rows)}`);
