import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, PosternError, quote, steadyMs, tolerate } from "@postern/protocol";
import { fateOf } from "@postern/system";
import { ACKNOWLEDGE_MS, ask, type ControlRequest } from "../control/ask.ts";
import type { RunFolder } from "./run-folder.ts";
import type { RunState } from "./run-record.ts";

const REDIAL_MS = 25;
const TELL_AFTER_MS = 3000;

export type Notice = (message: string) => void;

/** For where no bar can be drawn: gives a line, once for each copy of the work tree that takes long. */
export function tellOfLongCopy(notice: Notice): (done: number, total: number) => void {
  let dueAt: number | undefined;
  return (done, total) => {
    dueAt ??= steadyMs() + TELL_AFTER_MS;
    if (done >= total) dueAt = undefined;
    else if (steadyMs() >= dueAt) {
      notice(`copying the work tree (${done} of ${total} files so far): later starts copy only what has changed`);
      dueAt = Number.POSITIVE_INFINITY;
    }
  };
}

interface Wait {
  /** A request that the run's process holds until the wait is over, or until it ends. */
  request: ControlRequest;
  isOver(state: RunState | undefined): boolean;
  /** Ends the line that is given after `tellAfterMs`. */
  forWhat: string;
  tellAfterMs: number;
  signal?: AbortSignal | undefined;
}

/** Whether the run's process took the request. Nobody does while that is only coming up, or once it is killed. */
async function isHeard(folder: RunFolder, { request, signal }: Wait): Promise<boolean> {
  try {
    await ask(folder.socket, request, { signal });
    return true;
  } catch (error) {
    // A process that is only busy is worth waiting for, unless it is to be stopped.
    if (codeOf(error) === "interrupted" || (codeOf(error) === "timeout" && request.op !== "stop")) return true;
    return tolerate("not_found", "unsupported")(error) ?? false;
  }
}

/** A run that is `ending` has no socket, and one whose process cannot be asked becomes `lost` when its beat stops. */
const shouldListen = ({ state, record }: RunFolder): boolean =>
  state === "starting" || (state === "running" && fateOf(record?.process) === "alive");

/** Gives the folder as it is at the end. Throws `timeout` when the run's process does not answer. */
async function wait(folder: RunFolder, how: Wait, notice?: Notice) {
  const { isOver, forWhat, tellAfterMs, signal } = how;
  const name = folder.record?.name ?? basename(folder.path);
  const reminder = setTimeout(() => notice?.(`waiting for ${name} to ${forWhat}`), tellAfterMs);
  let heardAt = steadyMs();
  try {
    for (let pauseMs = 0; ; pauseMs = REDIAL_MS) {
      signal?.throwIfAborted();
      const now = folder.reread();
      if (folder.replaced) return folder;
      if (isOver(now.state)) return now;
      await sleep(pauseMs);
      if (await isHeard(folder, how)) heardAt = steadyMs();
      else if (now.damaged) return now;
      else if (steadyMs() - heardAt > ACKNOWLEDGE_MS && shouldListen(now)) {
        const wayOut = `if it is gone, delete ${quote(folder.path)}`;
        throw new PosternError("timeout", `the process of ${name} does not answer: ${wayOut}`);
      }
    }
  } finally {
    clearTimeout(reminder);
  }
}

const hasEnded = (state: RunState | undefined): boolean => state === "ended" || state === "lost";

/** Resolves once a run's command has been sent, or the run is over. */
export function untilStarted(folder: RunFolder, notice?: Notice, signal?: AbortSignal): Promise<RunFolder> {
  const isOver = (state: RunState | undefined) => state === "running" || hasEnded(state);
  const forWhat = folder.state === "ending" ? "be cleaned up" : "start";
  return wait(folder, { request: { op: "started" }, isOver, forWhat, tellAfterMs: TELL_AFTER_MS, signal }, notice);
}

/** Resolves once a run's process has cleaned up or died. With `graceMs`, it is first asked to stop its command. */
export function untilOver(folder: RunFolder, notice?: Notice, graceMs?: number): Promise<RunFolder> {
  const request = graceMs === undefined ? { op: "ended" } : { op: "stop", graceMs };
  const tellAfterMs = (graceMs ?? 0) + TELL_AFTER_MS;
  return wait(folder, { request, isOver: hasEnded, forWhat: "clean up and end", tellAfterMs }, notice);
}
