import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "postern";
import { CLI, cleanEnv, REPOSITORY } from "../rig/programs.js";
import { Site } from "../rig/site.js";

/** By its first line, as a user's shell starts it. */
export const POSTERN = [CLI];

/** With these variables there is no private copy, so a row shows what the rest costs. */
export const SHARED = { POSTERN_WORK_TREE: "shared" };

/** Makes a folder a clone of this repository, with its history. */
export async function cloned(folder) {
  await whole(["git", "-c", "advice.detachedHead=false", "clone", "--quiet", REPOSITORY, folder]);
  return folder;
}

export const spread = (values) => ({ median: values.toSorted((one, other) => one - other)[values.length >> 1] });

/** How long one piece of work takes, divided by `count`. */
export async function timed(work, count = 1) {
  const began = performance.now();
  await work();
  return { median: (performance.now() - began) / count };
}

/**
 * Times each piece of work in turn, round after round, after one round that is not counted. The pause lets the engine
 * finish removing and refilling, so that neither side pays for the other.
 */
export async function interleave(works, { rounds, pauseMs = 0 }) {
  const times = Object.fromEntries(Object.keys(works).map((name) => [name, []]));
  for (let round = 0; round <= rounds; round++) {
    for (const [name, work] of Object.entries(works)) {
      // Uneven, or it would lock on to a polling interval.
      if (pauseMs) await sleep(pauseMs * (1 + ((round * 0.618) % 1) / 10));
      const began = performance.now();
      await work();
      if (round > 0) times[name].push(performance.now() - began);
    }
  }
  return Object.fromEntries(Object.entries(times).map(([name, values]) => [name, spread(values)]));
}

/** Runs a whole process, with nothing between the clock and it. Throws unless it exits 0. */
export async function whole([file, ...args], { stdout = "ignore", env, cwd } = {}) {
  const child = spawn(file, args, { stdio: ["ignore", stdout, "inherit"], env: cleanEnv(env), cwd });
  const [code] = await once(child, "exit");
  if (code !== 0) throw new Error(`${[file, ...args].join(" ")} exited ${code}`);
}

export async function succeeds(running) {
  const { exitCode } = await running;
  if (exitCode !== 0) throw new Error(`a command exited ${exitCode}`);
}

/** A watcher with default settings on a repository, and an SDK connection to it. */
export async function served(cleanup, flags = [], prepare = () => {}) {
  const site = new Site(cleanup);
  await cloned(site.workspace);
  await prepare(site, cleanup);
  await site.start(flags);
  const postern = await connect({ mailbox: site.mailbox });
  cleanup.add(() => postern.close());
  return { site, postern, launch: [...POSTERN, "launch", "--mailbox", site.mailbox] };
}

/** The processor time that all threads of a process have used. */
const processorMs = (pid) =>
  readdirSync(`/proc/${pid}/task`)
    .map((thread) => Number(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8").split(" ")[0]) / 1e6)
    .reduce((sum, ms) => sum + ms, 0);

/** The share of a core that a process uses in the next `ms`. */
export async function idlePercent(pid, ms) {
  const before = processorMs(pid);
  await sleep(ms);
  return ((processorMs(pid) - before) / ms) * 100;
}

export const residentMegabytes = (pid) =>
  (Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) * 1024) / 1e6;
