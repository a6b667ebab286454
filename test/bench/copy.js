// What the private copy costs: beside a shared tree, on a tree ten times as large, and on a share with no events.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { connect } from "postern";
import * as noEvents from "../rig/platforms/no-events.js";
import { peakMegabytes } from "../rig/processes.js";
import { Cleanup, scratch } from "../rig/scratch.js";
import { Site } from "../rig/site.js";
import { largeProject, SWITCHED_FILES, SWITCHED_FOLDERS } from "./large-project.js";
import { interleave, POSTERN, SHARED, spread, succeeds, timed, whole } from "./measure.js";
import { timesAsLong, under } from "./rows.js";

const FILES = 20_000;
const CROSSING_LIMIT_MS = 60_000;

const now = () => performance.timeOrigin + performance.now();
const runTrue = (cwd, state, env) =>
  whole([...POSTERN, "run", "--", "true"], { cwd, env: { XDG_STATE_HOME: state, ...env } });

/** In the functions below, Postern has the project at `seen`, and the user writes it at `tree`. */
async function firstRun({ seen, user }, rounds) {
  const times = { ours: [], peer: [] };
  for (let round = 0; round < rounds; round++) {
    const cleanup = new Cleanup();
    const [state, checkout] = [scratch(cleanup), scratch(cleanup)];
    const byHand = `cd '${seen}'; git worktree add -q --detach '${checkout}'; cp -a node_modules '${checkout}'`;
    try {
      for (const [name, work] of Object.entries({ peer: () => user(byHand), ours: () => runTrue(seen, state) })) {
        await user("sync");
        times[name].push((await timed(work)).median);
      }
    } finally {
      await cleanup.run();
      await user("git worktree prune; sync");
    }
  }
  return { ours: spread(times.ours), peer: spread(times.peer) };
}

async function laterRuns(cleanup, { seen, user }, rounds) {
  const [state, sharedState] = [scratch(cleanup), scratch(cleanup)];
  const works = { peer: () => runTrue(seen, sharedState, SHARED), ours: () => runTrue(seen, state) };
  const commit = () => user("echo more >>part-9/folder-450/file-9000.txt; git commit -qam more");
  await works.ours();
  await user("sync");
  const pace = { rounds, pauseMs: 250 };
  return { later: await interleave(works, pace), committed: await interleave({ commit, ...works }, pace) };
}

async function openSandbox(cleanup, { seen }, env = {}) {
  const site = Object.assign(new Site(cleanup), { workspace: seen, env });
  const watcher = await site.start(["--warm", "0"]);
  const postern = await connect({ mailbox: site.mailbox });
  cleanup.add(() => postern.close());
  const box = await postern.open();
  const sh = async (script) => {
    const { exitCode, stdout, stderr } = await box.commands.run(["sh", "-ec", script]);
    if (exitCode !== 0) throw new Error(`${script} exited ${exitCode}: ${stderr}`);
    return stdout.trim();
  };
  return { pid: watcher.pid, sh, nothing: () => succeeds(box.commands.run(["true"])) };
}

async function idleCommand(project, sandbox, rounds) {
  const cleanup = new Cleanup();
  try {
    const shared = await openSandbox(cleanup, project, SHARED);
    return await interleave({ peer: shared.nothing, ours: sandbox.nothing }, { rounds, pauseMs: 20 });
  } finally {
    await cleanup.run();
  }
}

/** From the end of a checkout on one side until the other has all of it. */
async function checkouts({ user }, { sh, nothing }) {
  async function check(side, branch) {
    const count = Number(await side(`grep -rl ^${branch} ${SWITCHED_FOLDERS} | wc -l`));
    if (count !== SWITCHED_FILES) throw new Error(`only ${count} files of a checkout had crossed`);
  }
  await user("git checkout -q other");
  const inwards = await timed(nothing);
  await check(sh, "other");
  const endedAt = parseFloat(await sh("git checkout -q main; cat /proc/uptime"));
  const home = (uptime() - endedAt) * 1000;
  await check(user, "main");
  return { inwards: inwards.median, home };
}

async function singleWrites({ tree }, { sh }, rounds) {
  const [ping, pong] = [join(tree, "ping.txt"), join(tree, "pong.txt")];
  cpSync(join(import.meta.dirname, "answer-writes.cjs"), join(tree, "answer-writes.cjs"));
  for (const file of [ping, pong]) writeFileSync(file, "");
  const answering = sh("node answer-writes.cjs");
  async function answerTo(sentAt) {
    for (; now() - sentAt < CROSSING_LIMIT_MS; await Promise.race([sleep(2), answering])) {
      try {
        const [question, inwards, answeredAt] = readFileSync(pong, "utf8").split(" ").map(Number);
        if (question === sentAt) return { inwards, home: now() - answeredAt };
      } catch (error) {
        if (error.code !== "ENOENT") throw error;
      }
    }
    throw new Error("a write did not cross");
  }
  const answers = [];
  for (let round = 0; round <= rounds; round++) {
    const sentAt = now();
    writeFileSync(ping, `${sentAt}`);
    answers.push(await answerTo(sentAt));
    await sleep(150);
  }
  writeFileSync(ping, "stop");
  await answering;
  const median = (way) => spread(answers.slice(1).map((answer) => answer[way])).median;
  return { inwards: median("inwards"), home: median("home") };
}

async function measure(cleanup, project, rounds) {
  const first = await firstRun(project, rounds.first);
  const runs = await laterRuns(cleanup, project, rounds.later);
  const sandbox = await openSandbox(cleanup, project);
  await project.user("sync");
  return {
    first,
    ...runs,
    command: await idleCommand(project, sandbox, rounds.command),
    write: await singleWrites(project, sandbox, rounds.write),
    checkout: await checkouts(project, sandbox),
    peak: peakMegabytes(sandbox.pid),
  };
}

/** Only memory has a target on every kind of tree. */
function rowsOf(kind, { first, later, committed, command, write, checkout, peak }, hasTargets = false) {
  const target = (most) => (hasTargets ? most : undefined);
  const beside = (work, { ours, peer }, most, peerName = "shared tree") =>
    timesAsLong(`${kind}: ${work}`, ours, peerName, peer, target(most));
  return [
    beside("a command that changes nothing", command, 1.1),
    beside("a later postern run", later, 1.3),
    beside("the same, after an edit and a commit", committed, 1.3),
    beside("the first postern run", first, 2, "git worktree add, cp -a"),
    under(`${kind}: a checkout of 2,000 files goes in`, checkout.inwards / 1000, " s", target(2)),
    under(`${kind}: a checkout of 2,000 files comes home`, checkout.home / 1000, " s", target(2)),
    under(`${kind}: a write shows inside`, write.inwards, " ms", target(100)),
    under(`${kind}: a write shows outside`, write.home, " ms", target(100)),
    under(`${kind}: the watcher's peak memory`, peak, " MB", 250),
  ];
}

async function onDisk(cleanup, files, rounds) {
  const project = await largeProject(cleanup, files);
  return measure(cleanup, { ...project, seen: project.tree }, rounds);
}

/** The latest figures for 20,000 files, which those for 200,000 are held against. */
let usual;

export async function copy(cleanup) {
  usual = await onDisk(cleanup, FILES, { first: 3, later: 5, command: 100, write: 15 });
  return rowsOf("20,000 files", usual, true);
}

export async function largeCopy(cleanup) {
  const small = usual ? [] : await copy(cleanup);
  const large = await onDisk(cleanup, 10 * FILES, { first: 1, later: 3, command: 50, write: 7 });
  const growth = (work, name) =>
    timesAsLong(`ten times the files: ${work}`, large[name].ours, "on 20,000", usual[name].ours, 10);
  return [
    ...small,
    ...rowsOf("200,000 files", large),
    growth("the first run", "first"),
    growth("a later run", "later"),
    growth("a command", "command"),
  ];
}

export async function copyOfShare(cleanup) {
  if (noEvents.skip()) throw new Error(noEvents.skip());
  const [project, seen] = [await largeProject(cleanup, FILES), scratch(cleanup)];
  await execa("bindfs", [project.tree, seen]);
  cleanup.add(() => execa("umount", ["--lazy", seen]));
  const rounds = { first: 1, later: 3, command: 5, write: 3 };
  return rowsOf("20,000 files, no events", await measure(cleanup, { ...project, seen }, rounds));
}
