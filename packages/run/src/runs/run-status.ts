import { setTimeout as sleep } from "node:timers/promises";
import { debugFailure } from "@postern/protocol";
import { changesSoFar } from "@postern/work-tree";
import { ask } from "../control/ask.ts";
import { isSuspended, type RunInfo } from "./find-runs.ts";
import type { RunRecord } from "./run-record.ts";

const ANSWER_MS = 3000;
const LOOK_EVERY_MS = 250;

/** What a run's process says of it. A field is absent where the run has no such thing. */
export interface RunStatus {
  activity?: "working" | "waiting";
  /** A key came just now, so work may be about to begin. */
  typing?: boolean;
  ports?: { hostPort: number; port: number }[];
  tokens?: number | undefined;
  /** The hosts that were refused, and have not been allowed since. */
  refused?: string[];
  /** Counts of files. */
  changed?: number | undefined;
  held?: number | undefined;
}

/** What was held at a run's end may have been applied since. */
async function totalsOf({ totals = {}, workspace = ".", branch, root }: RunRecord): Promise<RunStatus> {
  const { session, ...atEnd } = totals;
  if (!atEnd.held) return atEnd;
  const now = await changesSoFar(workspace, { branch, root, session }).catch(debugFailure("counting what is held"));
  return { ...atEnd, ...now };
}

/** Empty for a run whose process does not answer in good time, so that one run cannot hold up the list of all. */
export async function statusOf(run: Pick<RunInfo, "folder" | "state">, { counts = true } = {}): Promise<RunStatus> {
  const { record, socket } = run.folder;
  if (run.state !== "running" || isSuspended(run)) return record ? totalsOf(record) : {};
  const answer = ask<RunStatus>(socket, { op: "status", counts }, { signal: AbortSignal.timeout(ANSWER_MS) });
  return (await answer.catch(debugFailure("asking for a run's status"))) ?? {};
}

/** Resolves once a run waits for its user, or with its exit code. One that is `gone` was stopped, or had no name. */
export async function untilWaiting(
  { folder }: RunInfo,
  signal: AbortSignal,
): Promise<"waiting" | "gone" | "lost" | number> {
  for (; ; await sleep(LOOK_EVERY_MS)) {
    signal.throwIfAborted();
    const now = folder.reread();
    const { state } = now;
    if (folder.replaced || !state) return "gone";
    if (state === "lost") return state;
    if (state === "ended") return now.reread().record?.exit ?? "gone";
    const { activity, typing } = await statusOf({ folder: now, state }, { counts: false });
    if (activity === "waiting" && !typing) return activity;
  }
}
