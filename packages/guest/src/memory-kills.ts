import { writeFileSync } from "node:fs";
import { debugFailure } from "@postern/protocol";
import { readKernelFile } from "./process-table.ts";

const COUNTERS = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

const SCORE = "/proc/self/oom_score_adj";

function setScore(score: string): void {
  try {
    writeFileSync(SCORE, score);
  } catch (error) {
    // Not every OCI runtime has it.
    debugFailure("setting the out-of-memory score")(error);
  }
}

/** Each version of control groups has one of the counters. */
const killCount = (): number => Number(/^oom_kill (\d+)/m.exec(COUNTERS.map(readKernelFile).join(""))?.[1] ?? 0);

/** Tells the kernel's out-of-memory kill from any other SIGKILL. */
export class MemoryKills {
  #explained = 0;
  #ownScore: string | undefined;

  /**
   * Has the kernel pick what `start` starts before the guest, which must live to report it. The score is inherited:
   * set afterwards, it could miss a child that the command has already made.
   */
  exposing<T>(start: () => T): T {
    this.#ownScore ??= readKernelFile(SCORE) || "0";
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
