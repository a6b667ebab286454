import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { PosternError, quote, type RunInput, requestFile } from "@postern/protocol";
import { isWithin, realPath } from "@postern/settings";
import { RunFolder } from "./run-folder.ts";
import type { RunState } from "./run-record.ts";

const LOOK_EVERY_MS = 25;

/** Spread into a `run` or `file` request on a run's mailbox, it puts that request in the run's sandbox. */
export type SandboxAddress = Pick<RunInput, "sandbox">;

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

export interface LiveRun extends RunInfo {
  request: number;
  address: SandboxAddress;
}

function describe(folder: RunFolder): RunInfo | undefined {
  const { record, state, mailbox } = folder;
  if (record?.workspace === undefined || !state || (state === "lost" && !record.lasting)) return undefined;
  const { name = basename(folder.path), workspace, argv = [], startedAt = 0, request, exit } = record;
  return { name, state, exit, folder, mailbox, workspace, argv, startedAt, request };
}

function asLive({ request, ...run }: RunInfo): LiveRun | undefined {
  const running = run.state === "running" && request !== undefined;
  return running ? { ...run, request, address: { sandbox: request } } : undefined;
}

/** Every run that goes on, and the named ones that are over, oldest first. */
export const allRuns = (): RunInfo[] =>
  RunFolder.all()
    .flatMap((folder) => describe(folder) ?? [])
    .sort((one, other) => one.startedAt - other.startedAt);

/** The runs whose command has been sent and has not ended. With `within`, those whose work tree holds that folder. */
export const liveRuns = (within?: string): LiveRun[] =>
  allRuns()
    .filter(({ workspace }) => within === undefined || isWithin(workspace, realPath(within)))
    .flatMap((run) => asLive(run) ?? []);

/** The run of that name, in whatever state. Throws `not_found`. */
export function runNamed(name: string): RunInfo {
  const run = describe(RunFolder.named(name)) ?? allRuns().find((run) => run.name === name);
  if (run) return run;
  throw new PosternError("not_found", `no run is named ${quote(name)}: see \`postern ls\``);
}

/** Like `runNamed`, but waits for one that is starting or being cleared up. */
export async function startedRun(name: string): Promise<RunInfo> {
  for (let run = runNamed(name); ; run = runNamed(name)) {
    if (run.state !== "starting" && run.state !== "ending") return run;
    await sleep(LOOK_EVERY_MS);
  }
}

/** The live run of that name, once it has started. Rejects with `not_found`. */
export async function findRun(name: string): Promise<LiveRun> {
  const run = asLive(await startedRun(name));
  if (run) return run;
  throw new PosternError("not_found", `${name} has ended: \`postern attach ${name}\` shows how`);
}

/** The request of a run's command. */
export const requestOf = ({ mailbox, request = 0 }: RunInfo): RunInput =>
  JSON.parse(readFileSync(join(mailbox, requestFile(request, "json")), "utf8"));

/** Resolves once a run's process has cleared up or died, with its folder as it is then. */
export async function untilOver({ folder }: Pick<RunInfo, "folder">): Promise<RunFolder> {
  for (let now = folder; ; now = new RunFolder(folder.path)) {
    if (folder.replaced) return folder;
    if (now.state === "ended" || now.state === "lost") return now;
    await sleep(LOOK_EVERY_MS);
  }
}
