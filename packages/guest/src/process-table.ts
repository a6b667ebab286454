import { readdirSync } from "node:fs";
import { debugFailure, type ForegroundJob, type Writes } from "@postern/protocol";
import { HAS_PROC, parseStat } from "@postern/system";
import { type OwnKernelFile, smallText } from "./small-files.ts";

type ProcessEntry = ReturnType<typeof parseStat> & { pid: number };

export function processEntry(pid: number): ProcessEntry | undefined {
  const stat = smallText(`/proc/${pid}/stat`);
  return stat ? { pid, ...parseStat(stat) } : undefined;
}

/** Every process that the guest can see, but for itself. Empty on a system with no /proc. */
export function processTable(): ProcessEntry[] {
  const pids = (HAS_PROC ? readdirSync("/proc") : []).map(Number).filter((pid) => pid > 0 && pid !== process.pid);
  return pids.flatMap((pid) => processEntry(pid) ?? []);
}

function computes(pid: number): boolean {
  try {
    const states = readdirSync(`/proc/${pid}/task`).map((id) => smallText(`/proc/${pid}/task/${id}/stat`));
    return states.some((stat) => stat && "RD".includes(parseStat(stat).state));
  } catch (error) {
    return debugFailure("listing a process's threads")(error) ?? false;
  }
}

export function foregroundJob(leader: number): ForegroundJob {
  const all = processTable().filter(({ state }) => state !== "Z");
  const foreground = all.find(({ pid }) => pid === leader)?.foreground;
  const job = all.flatMap(({ pid, group }) => (group === foreground ? pid : []));
  const starts = all.flatMap(({ parent, started }) => (job.includes(parent) ? started : []));
  const nowMs = Number.parseFloat(smallText("/proc/uptime")) * 1000;
  return {
    computes: job.some(computes),
    newestChildMs: starts.length > 0 ? nowMs - Math.max(...starts) * 10 : undefined,
  };
}

/** The mark that `Spawner` gave to the command from which a process descends. */
export const markOf = (pid: number): number =>
  Number(/^Max file locks +(\d+)/m.exec(smallText(`/proc/${pid}/limits`))?.[1]);

/** What the guest and these processes have written. Each one's count includes the children that it has reaped. */
export function writesOf(own: OwnKernelFile, pids: number[]): Writes | undefined {
  const counts = [own.read(), ...pids.map((pid) => smallText(`/proc/${pid}/io`))];
  if (!counts[0]) return undefined;
  const total = (name: string) =>
    counts.reduce((sum, text) => sum + Number(new RegExp(`^${name}: (\\d+)`, "m").exec(text)?.[1] ?? 0), 0);
  const deviceBytes = total("write_bytes") - total("cancelled_write_bytes");
  return { allBytes: Math.max(total("wchar"), deviceBytes), deviceBytes };
}
