import { readFileSync, writeFileSync } from "node:fs";

const COUNTERS = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

function killCount(): number {
  for (const path of COUNTERS) {
    try {
      return Number(/^oom_kill (\d+)/m.exec(readFileSync(path, "utf8"))?.[1] ?? 0);
    } catch {
      // The other version of control groups has it.
    }
  }
  return 0;
}

/** Tells the kernel's out-of-memory kill from any other SIGKILL. */
export class MemoryKills {
  #explained = 0;

  /** Has the kernel pick this command before the guest, which must live to report it. */
  expose(pid: number): void {
    try {
      writeFileSync(`/proc/${pid}/oom_score_adj`, "1000");
    } catch {
      // It has ended already.
    }
  }

  /** Whether there was a kill since the last call. */
  happened(): boolean {
    const before = this.#explained;
    this.#explained = killCount();
    return this.#explained > before;
  }
}
