import { DISPOSABLE_PARTS, requestFile } from "@postern/protocol";
import type { Folder } from "@postern/system";

const REMOVALS_A_ROUND = 100;

/** Removes the `.json` and `.exit` of requests whose launchers have collected the rest. */
export class RequestCleanup {
  readonly #folder: Folder;
  readonly #keepMs: number;
  /** In order of time. */
  readonly #collectedAt = new Map<number, number>();

  constructor(folder: Folder, keepMs: number) {
    this.#folder = folder;
    this.#keepMs = keepMs;
  }

  collected(n: number): void {
    if (!this.#collectedAt.has(n)) this.#collectedAt.set(n, performance.now());
  }

  forget(n: number): void {
    this.#collectedAt.delete(n);
  }

  expire(removed: (n: number) => void): void {
    let left = REMOVALS_A_ROUND;
    for (const [n, time] of this.#collectedAt) {
      if (left-- === 0 || performance.now() - time < this.#keepMs) return;
      this.#collectedAt.delete(n);
      // With `.exit` gone first, the request would look unanswered.
      for (const part of ["json", "exit", ...DISPOSABLE_PARTS] as const) this.#folder.remove(requestFile(n, part));
      removed(n);
    }
  }
}
