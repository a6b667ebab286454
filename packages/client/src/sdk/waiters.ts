import { abortedBy } from "./errors.ts";

/** Lets callers wait a limited time for a condition. */
export class Waiters {
  readonly #listeners = new Set<() => void>();

  /** Something changed, so the conditions are looked at again. */
  notify(): void {
    for (const listener of this.#listeners) listener();
  }

  /** Resolves once `condition` holds or the time is up. Rejects with `Aborted` when `signal` is. */
  async until(condition: () => boolean, withinMs: number, signal?: AbortSignal): Promise<void> {
    if (withinMs > 0 && !condition() && !signal?.aborted) {
      await new Promise<void>((resolve) => {
        const finish = () => {
          clearTimeout(timer);
          signal?.removeEventListener("abort", finish);
          this.#listeners.delete(listener);
          resolve();
        };
        const listener = () => condition() && finish();
        const timer = setTimeout(finish, withinMs);
        signal?.addEventListener("abort", finish);
        this.#listeners.add(listener);
      });
    }
    if (signal?.aborted) throw abortedBy(signal);
  }
}
