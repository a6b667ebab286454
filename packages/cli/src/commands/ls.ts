import { setTimeout as sleep } from "node:timers/promises";
import { clip, debugFailure, EXIT_POSTERN, printable, shellLine, tolerate } from "@postern/protocol";
import { allRuns, type RunInfo, runNamed, statusOf, untilWaiting } from "@postern/run";
import { print, say, written } from "../say.ts";
import { untilStopped } from "../stop-signal.ts";
import { shortAge, shortPath, table } from "../table.ts";
import { screenStream } from "../terminal/output.ts";

const REFRESH_MS = 1000;
const TELL_AFTER_MS = 3000;
const MOST_HOSTS = 2;
const [ENTER_SCREEN, LEAVE_SCREEN] = ["\x1b[?1049h", "\x1b[?1049l"];

/** A run as `--json` gives it. */
async function describe(run: RunInfo) {
  const { name, state, exit, workspace, argv, startedAt, folder } = run;
  const { activity, ports = [], changed, held, tokens = 0, refused = [] } = await statusOf(run);
  const released = { name, state, exit, workspace, argv, startedAt: new Date(startedAt) };
  return { ...released, branch: folder.record?.branch, activity, ports, changed, held, tokens, refused };
}

type Listed = Awaited<ReturnType<typeof describe>>;

const listRuns = (): Promise<Listed[]> => Promise.all(allRuns().map(describe));

function needsOf({ refused, held }: Listed): string {
  const more = refused.length > MOST_HOSTS ? ` +${refused.length - MOST_HOSTS}` : "";
  const hosts = refused.slice(0, MOST_HOSTS).map((host) => clip(host, 40));
  return [hosts.length > 0 && `refused ${hosts.join(" ")}${more}`, held && `${held} held`].filter(Boolean).join(", ");
}

function shortCount(count: number): string {
  if (count < 1000) return `${count || ""}`;
  return count < 999_950 ? `${(count / 1e3).toFixed(1)}k` : `${(count / 1e6).toFixed(1)}M`;
}

const COLUMNS: [heading: string, cell: (run: Listed) => string, optional?: true][] = [
  ["NAME", ({ name }) => name],
  ["STATE", ({ state, exit, activity }) => (state === "ended" ? `exit ${exit}` : (activity ?? state))],
  ["AGE", ({ startedAt }) => shortAge(startedAt.getTime())],
  ["BRANCH", ({ branch }) => branch ?? "", true],
  [
    "PORTS",
    ({ ports }) => ports.map(({ hostPort, port }) => (hostPort === port ? port : `${hostPort}:${port}`)).join(","),
    true,
  ],
  ["CHANGED", ({ changed }) => `${changed || ""}`, true],
  ["TOKENS", ({ tokens }) => shortCount(tokens), true],
  ["NEEDS YOU", needsOf, true],
  ["WORK TREE", ({ workspace }) => shortPath(workspace)],
  ["COMMAND", ({ argv }) => clip(shellLine(argv), 80)],
];

/** An optional column is left out when no run has anything in it. */
function tableOf(runs: Listed[]): string {
  const shown = COLUMNS.filter(([, cell, optional]) => !optional || runs.some(cell));
  const rows = runs.map((run) => shown.map(([, cell]) => printable(cell(run)) || "-"));
  return table([shown.map(([heading]) => heading), ...rows]);
}

/** Long lines are cut off. Wrapping is on again after each frame, since Ctrl-Z or a kill may come at any time. */
function frameOf(text: string, rows: number): string {
  const lines = text.split("\n");
  if (rows > 0 && lines.length > rows) lines.splice(rows - 1, lines.length, `and ${lines.length - rows + 1} more`);
  return `\x1b[?7l\x1b[H${lines.map((line) => `\x1b[2K${line}`).join("\n")}\x1b[J\x1b[?7h`;
}

/** At a terminal the table is redrawn in place. A pipe, and `--json`, get the list anew at each change. */
async function watch(format: (runs: Listed[]) => string, inPlace: boolean, signal: AbortSignal): Promise<void> {
  const { stdout } = process;
  let before: Listed[] | undefined;
  let idle: string[] = [];
  for (; !signal.aborted; await sleep(REFRESH_MS, undefined, { signal }).catch(tolerate("ABORT_ERR"))) {
    const runs = await listRuns();
    // A run that did not answer this time is as it was.
    const isIdle = ({ name, state, activity }: Listed) =>
      activity ? activity === "waiting" : state === "running" ? idle.includes(name) : state !== "starting";
    if (before && runs.some((run) => isIdle(run) && !idle.includes(run.name))) screenStream()?.write("\x07");
    idle = runs.filter(isIdle).map(({ name }) => name);
    if (inPlace) await written(stdout, frameOf(format(runs), stdout.rows));
    else if (JSON.stringify(runs) !== JSON.stringify(before) && (await written(stdout, `${format(runs)}\n`))) return;
    before = runs;
  }
}

export async function ls(flags: { json?: boolean; watch?: boolean }): Promise<number> {
  const format = flags.json ? JSON.stringify : tableOf;
  if (!flags.watch) return print(format(await listRuns())).then(() => 0);
  const stdout = process.stdout.on("error", debugFailure("printing the runs"));
  const inPlace = stdout.isTTY && !flags.json && process.env.TERM !== "dumb";
  return untilStopped(async (signal) => {
    if (inPlace) stdout.write(ENTER_SCREEN);
    await watch(format, inPlace, signal).finally(() => inPlace && stdout.write(LEAVE_SCREEN));
    return 0;
  });
}

export function wait(names: string[]): Promise<number> {
  const busy = new Set([...new Set(names)].map(runNamed));
  const tell = () => say(`still at work: ${[...busy].map(({ name }) => name).join(", ")}`);
  const reminder = setTimeout(tell, TELL_AFTER_MS);
  return untilStopped(async (signal) => {
    const exits = [...busy].map(async (run) => {
      const outcome = await untilWaiting(run, signal);
      busy.delete(run);
      await print(`${run.name}: ${typeof outcome === "number" ? `exit ${outcome}` : outcome}`);
      return typeof outcome === "number" ? outcome : outcome === "waiting" ? 0 : EXIT_POSTERN;
    });
    return (await Promise.all(exits)).find((exit) => exit !== 0) ?? 0;
  }).finally(() => clearTimeout(reminder));
}
