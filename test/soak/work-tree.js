import {
  existsSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { NODE_IMAGE } from "../rig/engines.js";
import { Cleanup, until } from "../rig/scratch.js";
import { filesHolding, Project } from "../run/project.js";
import { seededRandom } from "./plan.js";

const HIDDEN = "hidden-bytes";
const FLAGS = ["--image", NODE_IMAGE, "--hide", "**/.env"];
const STEPS = 40;
const KILLED_IN_100 = 35;

const somePath = (random) => `${["", "a/", "a/b/", "c/"][random(4)]}f${random(4)}`;

/** A sandbox's part of a round. A step may fail, since the others change the same names. */
function scriptOf(random, name) {
  const step = (_, number) => {
    const [path, other] = [somePath(random), somePath(random)];
    const write = `mkdir -p ${dirname(path)}; rm -f ${path}; echo ${name}-${number} >${path}`;
    const steps = [write, write, `echo ${name} >>${path}`, `mv ${path} ${other}`, `rm ${path}`, `chmod +x ${path}`];
    return `${[...steps, `rm -r ${["a", "a/b", "c"][random(3)]}`][random(7)]}; sleep 0.0${random(8)}`;
  };
  return `echo up; ${Array.from({ length: STEPS }, step).join("; ")}; true`;
}

/** The user saves as an editor does, and never replaces a version of their own, so each must be found at the end. */
class User {
  versions = [];
  secrets = new Map();
  #project;

  constructor(project) {
    this.#project = project;
  }

  step(random) {
    const path = somePath(random);
    if (random(5) === 0) this.#saveSecret(join(dirname(path), ".env"));
    else this.#add(path);
  }

  #saveSecret(path) {
    const text = `${HIDDEN} ${crypto.randomUUID()}\n`;
    if (this.#place(path, text, renameSync)) this.secrets.set(path, text);
  }

  #add(path) {
    const text = `user's version ${this.versions.length}.\n`;
    if (this.#place(path, text, linkSync)) this.versions.push(text.trim());
  }

  /** False when the name is taken, or its folder went meanwhile. */
  #place(path, text, put) {
    const [draft, target] = [join(this.#project.dir, "draft"), join(this.#project.work, path)];
    writeFileSync(draft, text);
    try {
      mkdirSync(dirname(target), { recursive: true });
      put(draft, target);
      return true;
    } catch (error) {
      if (["EEXIST", "ENOENT"].includes(error.code)) return false;
      throw error;
    } finally {
      rmSync(draft, { force: true });
    }
  }
}

/** Each file's text and whether it can be run, without the hidden ones. */
function filesOf(top) {
  const entries = readdirSync(top, { recursive: true, withFileTypes: true });
  const paths = entries
    .filter((one) => one.isFile() && one.name !== ".env")
    .map((one) => join(one.parentPath, one.name));
  return paths.map((path) => `${path.slice(top.length)} ${statSync(path).mode & 0o100} ${readFileSync(path)}`).sort();
}

/** Two runs at once and the user change the same few names, while runs are killed. Counts what went wrong. */
export async function soakWorkTree({ rounds = 40, seed = 1 } = {}) {
  const cleanup = new Cleanup();
  const project = new Project(cleanup);
  const [random, user, root] = [seededRandom(seed), new User(project), join(project.dir, "root")];
  const flags = [...FLAGS, "--root", root];
  const report = { rounds, seed, killed: 0, conflicts: 0, versions: 0, lost: [], exposed: [], diverged: [], wrong: [] };

  async function oneRun(script, killAfterMs) {
    const run = project.sh(script, flags);
    if (killAfterMs !== undefined) {
      await run.printed("up").then(() => sleep(killAfterMs));
      if (run.kill("SIGKILL")) report.killed++;
    }
    const { exitCode, signal, stderr } = await run;
    if (exitCode === 125 && stderr.includes("yours stays")) report.conflicts++;
    else if (exitCode !== 0 && !signal) report.wrong.push(`exit ${exitCode}: ${stderr}`);
  }

  async function interleave(round) {
    const killAfter = () => (random(100) < KILLED_IN_100 ? random(1500) : undefined);
    let isOver = false;
    const runs = Promise.all(["x", "y"].map((name) => oneRun(scriptOf(random, name + round), killAfter())));
    runs.finally(() => (isOver = true));
    for (const own = seededRandom(seed + round); !isOver; await sleep(own(60))) user.step(own);
    await runs;
    const folders = () => readdirSync(join(project.state, "postern/runs"));
    await until(async () => folders().length + (await project.containers()).length === 0, "the runs to go");
  }

  /** Two more runs at once take both copies, and change nothing. */
  async function compare(round) {
    const runs = [0, 1].map(() => project.sh("echo up; until [ -e ~/over ]; do sleep 0.05; done", flags));
    const over = join(root, "state/sandbox/default/over");
    await Promise.all(runs.map((run) => run.printed("up")));
    const mounts = (await project.containers()).flatMap(({ Mounts }) => Mounts);
    const trees = mounts.filter(({ Destination }) => Destination === "/work").map(({ Source }) => Source);
    const agree = () => trees.every((tree) => isDeepStrictEqual(filesOf(tree), filesOf(project.work)));
    await until(agree, "the sides to agree", 10_000).catch(() => report.diverged.push(round));
    writeFileSync(over, "");
    await Promise.all(runs);
    rmSync(over);
  }

  try {
    for (let round = 0; round < rounds; round++) {
      await interleave(round);
      report.exposed.push(...(await filesHolding(HIDDEN, root)));
      await compare(round);
      // In each round, since old records expire.
      for (const version of user.versions.splice(0)) {
        report.versions++;
        if ((await filesHolding(version, project.work, project.state)).length === 0) report.lost.push(version);
      }
      for (const [path, text] of user.secrets)
        if (!existsSync(join(project.work, path)) || project.read(path) !== text)
          report.lost.push(`${path} in round ${round}`);
    }
    return report;
  } finally {
    await cleanup.run();
  }
}
