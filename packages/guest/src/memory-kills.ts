import { OwnKernelFile, smallText } from "./small-files.ts";

const COUNTERS = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

/** Each version of control groups has one of the counters. */
const killCount = (): number =>
  Number(/^oom_kill (\d+)/m.exec(COUNTERS.map((path) => smallText(path)).join(""))?.[1] ?? 0);

/** Tells the kernel's out-of-memory kill from any other SIGKILL. */
export class MemoryKills {
  readonly #score = new OwnKernelFile("oom_score_adj", "r+");
  readonly #ownScore = this.#score.read() || "0";
  #explained = 0;

  /**
   * Has the kernel pick what `start` starts before the guest, which must live to report it. The score is inherited:
   * set afterwards, it could miss a child that the command has already made.
   */
  exposing<T>(start: () => T): T {
    this.#score.write("1000");
    try {
      return start();
    } finally {
      this.#score.write(this.#ownScore);
    }
  }

  /** Whether there was a kill since the last call. */
  happened(): boolean {
    const before = this.#explained;
    this.#explained = killCount();
    return this.#explained > before;
  }
}
