import { existsSync, readFileSync, writeFileSync } from "node:fs";

const COUNTERS = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

const SCORE = "/proc/self/oom_score_adj";

const readScore = (): string => (existsSync(SCORE) ? readFileSync(SCORE, "latin1") : "0");

function setScore(score: string): void {
  try {
    writeFileSync(SCORE, score);
  } catch {
    // Not every OCI runtime has it.
  }
}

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
  #ownScore: string | undefined;

  /**
   * Has the kernel pick what `start` starts before the guest, which must live to report it. The score is inherited:
   * set afterwards, it could miss a child that the command has already made.
   */
  exposing<T>(start: () => T): T {
    this.#ownScore ??= readScore();
    setScore("1000");
    try {
      return start();
    } finally {
      setScore(this.#ownScore);
    }
  }

  /** Whether there was a kill since the last call. */
  happened(): boolean {
    const before = this.#explained;
    this.#explained = killCount();
    return this.#explained > before;
  }
}
