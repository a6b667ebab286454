import { basename, posix } from "node:path";
import { fieldsOf } from "@postern/client";
import { PosternError, quote, type RunInput, WORK_DIR } from "@postern/protocol";
import { Folder, fateOf, isWithin, processFacts, realPath } from "@postern/system";
import { RunFolder } from "./run-folder.ts";
import type { RunState } from "./run-record.ts";
import { type Notice, untilStarted } from "./waiting.ts";

/** One `postern run` of this user, as another process sees it. */
export interface RunInfo {
  /** What `--name` gave, or else a made-up one. */
  name: string;
  state: RunState;
  exit: number | undefined;
  folder: RunFolder;
  mailbox: string;
  /** Absolute, and free of links. */
  workspace: string;
  argv: string[];
  /** Milliseconds since 1970. */
  startedAt: number;
  /** The number of its command's request. Undefined while it starts. */
  request: number | undefined;
}

export type LiveRun = RunInfo & { request: number };

function describe(folder: RunFolder): RunInfo | undefined {
  const { record, state, mailbox } = folder;
  if (record?.workspace === undefined || !state || (state === "lost" && !record.lasting)) return undefined;
  const { name = basename(folder.path), workspace, argv = [], startedAt = 0, request } = record;
  // It may have ended since the record was read.
  const exit = record.exit ?? (state === "ended" ? folder.reread().record?.exit : undefined);
  return { name, state, exit, folder, mailbox, workspace, argv, startedAt, request };
}

const isLive = (run: RunInfo): run is LiveRun => run.state === "running" && run.request !== undefined;

/** Every run that goes on, and the named ones that are over, oldest first. */
export const allRuns = (): RunInfo[] =>
  RunFolder.all()
    .flatMap((folder) => describe(folder) ?? [])
    .sort((one, other) => one.startedAt - other.startedAt);

/** The runs whose command has been sent and has not ended, and whose work tree holds that folder. */
export const liveRuns = (folder: string): LiveRun[] =>
  allRuns()
    .filter(isLive)
    .filter(({ workspace }) => isWithin(workspace, realPath(folder)));

/** The run of that name, in whatever state. Throws `not_found`, or says why its record cannot be read. */
export function runNamed(name: string): RunInfo {
  const folder = RunFolder.named(name);
  const run = describe(folder) ?? allRuns().find((run) => run.name === name);
  if (run) return run;
  if (folder.damaged) {
    const wayOut = `\`postern stop ${name}\` frees the name, and so does a new run`;
    throw new PosternError("damaged_file", `the record of ${name} is damaged: ${wayOut}`);
  }
  throw folder.fault ?? new PosternError("not_found", `no run is named ${quote(name)}: see \`postern ls\``);
}

/** Like `runNamed`, but waits for one that is starting or being cleaned up. `notice` gets a line if that takes long. */
export async function startedRun(name: string, notice?: Notice, signal?: AbortSignal): Promise<RunInfo> {
  const run = runNamed(name);
  if (run.state === "running") return run;
  await untilStarted(run.folder, notice, signal);
  return runNamed(name);
}

/** The live run of that name, once it has started. Rejects with `not_found`. */
export async function findRun(name: string, notice?: Notice, signal?: AbortSignal): Promise<LiveRun> {
  const run = await startedRun(name, notice, signal);
  if (isLive(run)) return run;
  throw new PosternError("not_found", `${name} has ended: \`postern attach ${name}\` shows how`);
}

/** The number of a run's process, if that lives and can be reached from here. */
export function pidOf({ record }: RunFolder): number | undefined {
  return fateOf(record?.process) === "alive" ? record?.process?.pid : undefined;
}

/** After Ctrl-Z, the watcher of a run with no name is stopped along with its launcher. */
export function isSuspended({ folder }: Pick<RunInfo, "folder">): boolean {
  const pid = pidOf(folder);
  return pid !== undefined && processFacts(pid)?.stopped === true;
}

/** The request of a run's command. Once that has ended, it has no variables. */
export function requestOf({ mailbox, request = 0 }: RunInfo): Partial<RunInput> {
  const folder = new Folder(mailbox, { hostile: false });
  try {
    return fieldsOf(folder, request);
  } finally {
    folder.close();
  }
}

/** Puts a request in a run's sandbox, with the variables and the folder of the run's own command beneath its own. */
export function inSandboxOf(run: LiveRun, request: RunInput): RunInput {
  const { env = {}, cwd = "." } = requestOf(run);
  // These describe the first command's terminal, and how an agent was set up.
  const { TERM, COLORTERM, TERM_PROGRAM, FIRST_RUN, ...shared } = env;
  const place = posix.resolve(WORK_DIR, cwd, request.cwd ?? ".");
  return { ...request, sandbox: run.request, env: { ...shared, ...request.env }, cwd: place };
}
