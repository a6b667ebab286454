import { openSync, readdirSync, readFileSync, readSync, writeSync } from "node:fs";
import { debugFailure, type ForegroundJob, type Writes } from "@postern/protocol";
import { HAS_PROC, parseStat } from "@postern/system";

export type ProcessEntry = ReturnType<typeof parseStat> & { pid: number };

/** Empty when the process has ended, or this kernel has no such file. */
export function readKernelFile(path: string): string {
  try {
    return readFileSync(path, "latin1");
  } catch (error) {
    return debugFailure("reading a kernel file")(error) ?? "";
  }
}

/** One of the guest's own files in /proc. It is kept open, since a shielded guest could not open it again. */
export class OwnKernelFile {
  readonly #fd: number | undefined;

  constructor(name: string, flags: "r" | "r+") {
    try {
      this.#fd = openSync(`/proc/self/${name}`, flags);
    } catch (error) {
      // Not every system or OCI runtime has it.
      debugFailure(`opening ${name}`)(error);
    }
  }

  /** Empty when there is no such file. */
  read(): string {
    const buffer = Buffer.allocUnsafe(1024);
    return buffer.toString("latin1", 0, this.#use((fd) => readSync(fd, buffer, 0, buffer.length, 0)) ?? 0);
  }

  write(text: string): void {
    this.#use((fd) => writeSync(fd, text));
  }

  #use(call: (fd: number) => number): number | undefined {
    try {
      return this.#fd === undefined ? undefined : call(this.#fd);
    } catch (error) {
      return debugFailure("using a kernel file")(error);
    }
  }
}

export function processEntry(pid: number): ProcessEntry | undefined {
  const stat = readKernelFile(`/proc/${pid}/stat`);
  return stat ? { pid, ...parseStat(stat) } : undefined;
}

/** Every process that the guest can see, but for itself. Empty on a system with no /proc. */
export function processTable(): ProcessEntry[] {
  const pids = (HAS_PROC ? readdirSync("/proc") : []).map(Number).filter((pid) => pid > 0 && pid !== process.pid);
  return pids.flatMap((pid) => processEntry(pid) ?? []);
}

function computes(pid: number): boolean {
  try {
    const states = readdirSync(`/proc/${pid}/task`).map((id) => readKernelFile(`/proc/${pid}/task/${id}/stat`));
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
  const nowMs = Number.parseFloat(readKernelFile("/proc/uptime")) * 1000;
  return {
    computes: job.some(computes),
    newestChildMs: starts.length > 0 ? nowMs - Math.max(...starts) * 10 : undefined,
  };
}

/** The mark that `Spawner` gave to the command from which a process descends. */
export const markOf = (pid: number): number =>
  Number(/^Max file locks +(\d+)/m.exec(readKernelFile(`/proc/${pid}/limits`))?.[1]);

/** What the guest and these processes have written. Each one's count includes the children that it has reaped. */
export function writesOf(own: OwnKernelFile, pids: number[]): Writes | undefined {
  const counts = [own.read(), ...pids.map((pid) => readKernelFile(`/proc/${pid}/io`))];
  if (!counts[0]) return undefined;
  const total = (name: string) =>
    counts.reduce((sum, text) => sum + Number(new RegExp(`^${name}: (\\d+)`, "m").exec(text)?.[1] ?? 0), 0);
  const deviceBytes = total("write_bytes") - total("cancelled_write_bytes");
  return { allBytes: Math.max(total("wchar"), deviceBytes), deviceBytes };
}
