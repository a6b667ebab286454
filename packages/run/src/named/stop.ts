import { basename } from "node:path";
import { debuglog } from "node:util";
import { codeOf, debugFailure } from "@postern/protocol";
import { planFromOptions } from "@postern/settings";
import { workOnBranch } from "@postern/work-tree";
import { ask } from "../control/ask.ts";
import { cleanUpKilled } from "../lifecycle/clean-up.ts";
import { isSuspended, pidOf, runNamed } from "../runs/find-runs.ts";
import { RunFolder } from "../runs/run-folder.ts";
import type { RunRecord } from "../runs/run-record.ts";
import { type Notice, untilOver } from "../runs/waiting.ts";
import { Notices } from "./notices.ts";

/** Removes all that is left of a run that is over, its containers included if its process was killed. */
export async function removeRun(folder: RunFolder, notice?: Notice): Promise<void> {
  if (folder.replaced) return;
  if (folder.state === "lost") {
    await cleanUpKilled(folder, planFromOptions(), debuglog("postern"));
    // Its own clean-up process may have been quicker.
    await untilOver(folder, notice);
  }
  folder.remove();
}

const isListening = ({ socket }: RunFolder): Promise<boolean> =>
  ask<boolean>(socket, { op: "ping" }).catch((error) => codeOf(error) !== "not_found");

/** A run that is over gives way to a new one of its name. Of several that try at once, only one removes it. */
export async function freeName(name: string, notice: Notice): Promise<void> {
  const folder = RunFolder.named(name);
  const isOver = folder.damaged ? !(await isListening(folder)) : folder.state === "ended" || folder.state === "lost";
  if (isOver && folder.claimRemoval()) await removeRun(folder, notice);
}

/** The folder of the run of that name, even if its record is damaged. Throws `not_found`. */
export function folderToStop(name: string): RunFolder {
  const folder = RunFolder.named(name);
  return folder.damaged ? folder : runNamed(name).folder;
}

/** Only for a process that cannot hear its socket. Returns whether there was one to signal. */
function signalProcess(folder: RunFolder, ...signals: NodeJS.Signals[]): boolean {
  const pid = folder.replaced ? undefined : pidOf(folder.reread());
  if (pid) for (const signal of signals) process.kill(pid, signal);
  return pid !== undefined;
}

/** What a run leaves in its branch's checkout. */
async function uncommittedLines({ name, workspace, branch, root }: Partial<RunRecord> = {}): Promise<string[]> {
  const names = workspace && branch !== undefined && (await workOnBranch(workspace, branch, root)?.uncommittedNames());
  if (!names) return [];
  const wayOut = `postern apply --run ${name} merges it, and postern prune ${name} drops it`;
  return [`its checkout keeps work that is not committed: ${names} (${wayOut})`];
}

/** The command gets TERM, then KILL after `graceMs`. Resolves once nothing is left of the run. */
export async function stopRun(folder: RunFolder, graceMs: number, notice: Notice): Promise<void> {
  // As a shell's `kill` does for a stopped job, which would otherwise stop again in the background.
  if (isSuspended({ folder })) signalProcess(folder, "SIGTERM", "SIGCONT");
  const over = await untilOver(folder, notice, graceMs).catch((error) => {
    if (!signalProcess(folder, "SIGKILL")) throw error;
    notice("the run's process did not answer, so it was killed");
    return untilOver(folder, notice);
  });
  const closing = over.replaced ? [] : new Notices(folder).take();
  const left = await uncommittedLines(folder.record).catch(debugFailure("listing uncommitted work"));
  for (const line of [...closing, ...(left ?? [])]) notice(`${folder.record?.name ?? basename(folder.path)}: ${line}`);
  // A live run mends its damaged record as it ends.
  const now = over.reread();
  await removeRun(!folder.record && now.state === "ended" ? now : over, notice);
}
