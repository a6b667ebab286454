import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { spawn } from "@lydell/node-pty";
import { docker, NODE_IMAGE } from "../rig/engines.js";
import { peakMegabytes } from "../rig/processes.js";
import { cleanEnv } from "../rig/programs.js";
import { scratch } from "../rig/scratch.js";
import { Holdings, leftOver } from "./holdings.js";
import { cloned, interleave, POSTERN, timed, whole } from "./measure.js";
import { timesAsFast, timesAsLong, under } from "./rows.js";

export async function exec(cleanup) {
  const place = { cwd: await cloned(scratch(cleanup)), env: { XDG_STATE_HOME: scratch(cleanup) } };
  await whole([...POSTERN, "run", "--detach", "--name", "bench", "--", "sleep", "600"], place);
  cleanup.add(() => whole([...POSTERN, "stop", "bench"], place));
  const id = await docker(["run", "--rm", "--network", "none", "--detach", NODE_IMAGE, "sleep", "600"]);
  cleanup.add(() => docker(["rm", "--force", id]));
  const times = await interleave(
    {
      peer: () => whole(["docker", "exec", id, "true"]),
      ours: () => whole([...POSTERN, "exec", "bench", "--", "true"], place),
    },
    { rounds: 40, pauseMs: 30 },
  );
  return [timesAsFast("postern exec NAME -- true", times.ours, "docker exec", times.peer, 1)];
}

const untilOver = (pty) =>
  new Promise((resolve, reject) => {
    let last = "";
    const listener = pty.onData((text) => {
      if ((last + text).includes("over")) resolve(listener.dispose());
      last = text.slice(-4);
    });
    pty.onExit(() => reject(new Error("the terminal's program ended")));
  });

/** A named run prints lines to a terminal that stays attached. */
export async function terminal(cleanup) {
  const [state, holdings] = [scratch(cleanup), new Holdings(cleanup)];
  const place = { cwd: await cloned(scratch(cleanup)), env: { XDG_STATE_HOME: state } };
  const script = `stty -opost -echo; echo over; while read bytes; do yes ${"x".repeat(78)}"$(printf '\\r')" | head -c $bytes; echo over; done`;
  const starting = { ...place, env: { ...place.env, ...holdings.env } };
  // The CLI's own first lines would drop the probe from NODE_OPTIONS.
  const run = [process.execPath, "--", ...POSTERN, "run"];
  await whole([...run, "--detach", "--tty", "--name", "bench", "--", "sh", "-c", script], starting);
  cleanup.add(() => whole([...POSTERN, "stop", "bench"], place));
  const runs = join(state, "postern/runs");
  const { pid } = JSON.parse(readFileSync(join(runs, readdirSync(runs)[0], "run.json"), "utf8")).process;

  const pty = spawn(POSTERN[0], ["attach", "bench"], { cols: 80, rows: 24, env: cleanEnv(place.env) });
  cleanup.add(() => pty.kill());
  const over = () => untilOver(pty);
  await over();
  async function load(megabytes) {
    pty.write(`${megabytes * 1e6}\r`);
    return { each: await timed(over, megabytes), after: await holdings.atRest(pid) };
  }
  const [usual, large] = [await load(100), await load(1000)];
  return [
    timesAsLong("each MB of 1 GB to an attached terminal", large.each, "of 100 MB", usual.each, 1.5),
    under("the peak memory of the run's process", peakMegabytes(pid), " MB", 250),
    under("the peak memory of attach", peakMegabytes(pty.pid), " MB", 250),
    ...leftOver("1 GB of output", usual.after, large.after),
  ];
}

/** The same flood on an open terminal, from its first line to its last, so that neither side's start counts. */
export async function flood(cleanup) {
  const place = { cwd: await cloned(scratch(cleanup)), env: cleanEnv({ XDG_STATE_HOME: scratch(cleanup) }) };
  const script = `stty -opost -echo; echo over; while read _; do yes ${"x".repeat(78)}"$(printf '\\r')" | head -c 100000000; echo over; done`;
  async function start(...flags) {
    const limit = ["--limit", "runOutputBytes=4000000000"];
    const pty = spawn(POSTERN[0], ["run", ...flags, ...limit, "--", "sh", "-c", script], {
      cols: 80,
      rows: 24,
      ...place,
    });
    const ended = new Promise((resolve) => pty.onExit(resolve));
    cleanup.add(() => {
      pty.write("\x04");
      return ended;
    });
    await untilOver(pty);
    return () => {
      pty.write("\r");
      return untilOver(pty);
    };
  }
  // The pause is for the named run to draw its screen, which would slow the other down.
  const times = await interleave(
    { peer: await start(), ours: await start("--name", "bench") },
    { rounds: 5, pauseMs: 4000 },
  );
  return [timesAsFast("100 MB to a named run's terminal", times.ours, "a run with no name", times.peer, 0.5)];
}

export async function list(cleanup) {
  const cwd = await cloned(scratch(cleanup));
  const [one, many] = [scratch(cleanup), scratch(cleanup)].map((state) => ({ cwd, env: { XDG_STATE_HOME: state } }));
  for (const [place, count] of [
    [one, 1],
    [many, 30],
  ]) {
    const names = [];
    cleanup.add(() => whole([...POSTERN, "stop", "--time", "0", ...names], place));
    for (let n = 0; n < count; n++) {
      await whole(
        [...POSTERN, "run", "--detach", "--tty", "--branch", `try-${n}`, "--name", `try-${n}`, "--", "sh"],
        place,
      );
      names.push(`try-${n}`);
    }
  }
  const ls = (place) => () => whole([...POSTERN, "ls"], place);
  const times = await interleave({ peer: ls(one), ours: ls(many) }, { rounds: 20, pauseMs: 100 });
  return [timesAsLong("postern ls with 30 runs", times.ours, "with one", times.peer, 3)];
}
