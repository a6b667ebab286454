import { basename } from "node:path";
import { debugFailure } from "@postern/protocol";
import { workOnBranch } from "@postern/work-tree";
import { removeRun } from "../lifecycle/clean-up.ts";
import { isSuspended, pidOf, runNamed } from "../runs/find-runs.ts";
import { RunFolder } from "../runs/run-folder.ts";
import type { RunRecord } from "../runs/run-record.ts";
import { type Notice, untilOver } from "../runs/waiting.ts";
import { Notices } from "./notices.ts";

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
