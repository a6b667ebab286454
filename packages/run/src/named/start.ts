import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, debugFailure, PosternError, quote, type RunInput, steadyMs } from "@postern/protocol";
import { startProgram } from "@postern/system";
import { ask } from "../control/ask.ts";
import { freeName } from "../lifecycle/clean-up.ts";
import { createFolder } from "../lifecycle/run.ts";
import type { RunFolder } from "../runs/run-folder.ts";
import type { RunSettings } from "../runs/run-plan.ts";
import type { Notice } from "../runs/waiting.ts";
import { stopRun } from "./stop.ts";
import { START_WITHIN_MS, type StartEvent, type StartRequest } from "./supervisor.ts";

const NAME = /^[a-zA-Z][\w.-]{0,63}$/;
const REDIAL_MS = 5;

export interface Starter {
  /** Calls `supervise` in a new process, with one more argument: the run's folder. */
  supervisorCommand: [file: string, ...args: string[]];
  notice: Notice;
  /** Calls the run off. */
  signal: AbortSignal;
}

/** `letGo` is due once this process has attached, or will not. Without a name, the command never ran. */
export type Started = { name: string; letGo(): void } | { exit: number };

function checked(name: string): string {
  if (NAME.test(name)) return name;
  const rule = 'start with a letter, and use up to 64 letters, digits, "_", "." or "-"';
  throw new PosternError("invalid_config", `${quote(name)} cannot be a run's name: ${rule}`);
}

/** Gives a signal whose reason is how the process ended. */
function startSupervisor([file, ...args]: Starter["supervisorCommand"], { path }: RunFolder): AbortSignal {
  const ended = new AbortController();
  startProgram(file, [...args, path], {
    cwd: process.cwd(),
    env: process.env,
    stdio: "ignore",
    detached: true,
  })
    .on("error", (error) => ended.abort(codeOf(error)))
    .on("exit", (code, signal) => ended.abort(signal ?? `exit ${code}`))
    .unref();
  return ended.signal;
}

/** Sends the run to its process once that listens. The connection stays open until `letGo`. */
async function sendRun(folder: RunFolder, name: string, run: StartRequest, notice: Notice, ended: AbortSignal) {
  const send = () =>
    new Promise<Started>((resolve, reject) => {
      const hangUp = new AbortController();
      const onEvent = (event: StartEvent) =>
        "notice" in event ? notice(event.notice) : resolve({ name, letGo: () => hangUp.abort() });
      const answer = ask<number, StartEvent>(
        folder.socket,
        { op: "start", ...run },
        { onEvent, signal: hangUp.signal },
      );
      answer.then((exit) => resolve({ exit }), reject);
    });
  for (const began = steadyMs(); ; await sleep(REDIAL_MS)) {
    try {
      return await send();
    } catch (error) {
      if (codeOf(error) === "not_found" && !ended.aborted && steadyMs() - began < START_WITHIN_MS) continue;
      // A process that took the run has its own clean-up.
      if (codeOf(error) === "not_found") folder.remove();
      const fault = `the process of ${name} failed as it started (${ended.reason ?? "it did not answer"})`;
      throw new PosternError("interrupted", `${fault}: try it without --name`, { cause: error });
    }
  }
}

/** Starts a run in a process that outlives this one and its terminal. Resolves once the command runs, or never will. */
export async function startNamed(request: RunInput, plan: RunSettings, starter: Starter): Promise<Started> {
  const { notice, signal } = starter;
  const name = checked(plan.name ?? `run-${randomBytes(3).toString("hex")}`);
  await freeName(name, notice);
  signal.throwIfAborted();
  const folder = createFolder(request, name, plan);
  const ended = startSupervisor(starter.supervisorCommand, folder);
  let stopping: Promise<unknown> | undefined;
  const callOff = () => {
    stopping = stopRun(folder, 0, notice).catch(debugFailure("calling off a run"));
  };
  signal.addEventListener("abort", callOff);
  try {
    const started = await sendRun(folder, name, { request, plan: { ...plan, name } }, notice, ended);
    if (stopping && "letGo" in started) started.letGo();
    await stopping;
    signal.throwIfAborted();
    return started;
  } finally {
    signal.removeEventListener("abort", callOff);
  }
}
