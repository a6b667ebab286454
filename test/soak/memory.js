// Mixed load on one --keep watcher, with its memory by the minute. Build first.
//   node test/soak/memory.js --minutes 30 [--platform docker] [--every SECONDS]
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { connect } from "postern";
import { Holdings } from "../bench/holdings.js";
import { Cleanup } from "../rig/scratch.js";
import { Site } from "../rig/site.js";

const text = (value) => ({ type: "string", default: value });
const { values } = parseArgs({ options: { minutes: text("30"), platform: text("local"), every: text("60") } });
const endsAt = performance.now() + Number(values.minutes) * 60_000;
const goesOn = () => performance.now() < endsAt;
let rounds = 0;

function expectEqual(got, wanted) {
  if (got !== wanted) throw new Error(`wanted ${JSON.stringify(wanted)}, and got ${JSON.stringify(got)}`);
}

/** Each is one round of a kind of load. `lasting` is a sandbox that stays open throughout. */
const LOADS = {
  async inOneSandbox({ lasting }) {
    expectEqual((await lasting.commands.run("cat", { stdin: "fed" })).stdout, "fed");
    await lasting.files.write("note", `${rounds}`);
    await lasting.files.list(".");
    expectEqual((await lasting.commands.run("head -c 300000 /dev/zero")).stdout.length, 300_000);
    const sleeper = await lasting.commands.spawn(["sleep", "600"]);
    await sleeper.kill();
    await Promise.allSettled([sleeper.wait()]);
  },
  async inNewSandboxes({ postern }) {
    expectEqual((await postern.run(["echo", "new"], { env: { TOKEN: `token-of-round-${rounds}` } })).stdout, "new\n");
    const box = await postern.open();
    expectEqual((await box.shell.run("echo in a shell")).output, "in a shell\n");
    await box.close();
  },
  async throughTheCli({ site }) {
    expectEqual((await site.launch(["-t", "echo", "typed"])).stdout, "typed\r\n");
    expectEqual((await site.launch(["--timeout", "0.1", "sleep", "600"])).exitCode, 124);
    expectEqual((await site.launch(["--home", "../refused", "true"])).exitCode, 125);
    const n = (await site.launch(["--detach", "sleep", "600"])).stdout.trim();
    await site.cli(["cancel", n]);
    expectEqual((await site.cli(["attach", n])).exitCode, 143);
    for (const part of ["ctl", "out", "progress", "result"]) rmSync(site.path(`req-${n}.${part}`), { force: true });
  },
};

async function report(site, holdings) {
  const { pid } = site.watcher;
  const resident = Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1000;
  const { megabytes, files, timers } = await holdings.now(pid);
  const figures = [(process.uptime() / 60).toFixed(1), site.host().next, resident.toFixed(1), megabytes.toFixed(1)];
  console.log([...figures, files, timers, readdirSync(site.mailbox).length].join("\t"));
}

const cleanup = new Cleanup();
try {
  const site = new Site(cleanup);
  const holdings = new Holdings(cleanup);
  await (await import(`../rig/platforms/${values.platform}.js`)).prepare(site, cleanup);
  Object.assign(site.env, holdings.env);
  await site.start(["--keep"]);
  const postern = await connect({ mailbox: site.mailbox, onWait() {} });
  cleanup.add(() => postern.close());
  const parts = { site, postern, lasting: await postern.open() };
  console.log("Resident memory before a collection; heap and buffers after one. In MB.");
  console.log("minute\trequests\tresident\theap\tfiles\ttimers\tnames in the mailbox");
  async function repeat(step) {
    for (; goesOn(); rounds++) await step(parts);
  }
  await report(site, holdings);
  const reports = repeat(() => sleep(Number(values.every) * 1000).then(() => report(site, holdings)));
  await Promise.all([reports, ...Object.values(LOADS).map(repeat)]);
} finally {
  await cleanup.run();
}
