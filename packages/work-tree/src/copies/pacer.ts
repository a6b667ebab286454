import { isInDependencies } from "../files/names.ts";
import type { TreePath } from "../files/tree-path.ts";

/** Long enough for a program to finish the save that it has begun. */
const GATHER_MS = 12;
/** A file that keeps changing crosses this often. A large one crosses seldom enough to cost a twentieth of a core. */
const AGAIN_MS = 60;
const LARGE_FILE_PAUSES = 19;
/** An install on the host goes in once it has been quiet for this long. */
const DEPENDENCIES_MS = 1000;
const RETRY_MS = 1000;
const REST_MS = 2000;
/** The least pause between scans, and how many times a scan's own length it is at least. */
const POLLING = { ms: 250, times: 5 };
const CHECKING = { ms: 30_000, times: 300 };

export interface PacerParts {
  /** Resolves with whether there is more to do soon. Never rejects. */
  pass(scan: boolean): Promise<boolean>;
  /** Whether events may miss a change. */
  needsScans(): boolean;
}

/** Says when a copy looks at its files while a sandbox works there. */
export class Pacer {
  readonly #parts: PacerParts;
  readonly #notBefore = new Map<TreePath, number>();
  #isOn = false;
  #isPassing = false;
  #hasNews = false;
  #dependenciesAt = 0;
  #retriedAt = 0;
  #soon: { timer: NodeJS.Timeout; at: number } | undefined;
  #scan: NodeJS.Timeout | undefined;
  #rest: NodeJS.Timeout | undefined;
  /** When the earliest path that a pass has left is due. */
  #dueAt = Number.POSITIVE_INFINITY;

  constructor(parts: PacerParts) {
    this.#parts = parts;
  }

  start(): void {
    clearTimeout(this.#rest);
    if (this.#isOn) return;
    this.#isOn = true;
    this.#scanAfter(0);
  }

  stop(): void {
    this.#isOn = false;
    for (const timer of [this.#soon?.timer, this.#scan, this.#rest]) clearTimeout(timer);
    this.#soon = undefined;
  }

  /** Stops, and calls `then` unless it is started again within a moment. */
  rest(then: () => unknown): void {
    this.stop();
    this.#rest = setTimeout(then, REST_MS).unref();
  }

  notice(path: TreePath | undefined): void {
    if (!this.#isOn) return;
    const isDependency = path !== undefined && isInDependencies(path);
    if (isDependency) this.#dependenciesAt = performance.now();
    if (this.#isPassing) this.#hasNews = true;
    else this.#passAfter(isDependency ? DEPENDENCIES_MS : GATHER_MS);
  }

  /** `ms` is what a large file took, and 0 for any other. */
  carried(path: TreePath, ms: number): void {
    this.#notBefore.set(path, performance.now() + Math.max(AGAIN_MS, ms * LARGE_FILE_PAUSES));
  }

  defers(path: TreePath): boolean {
    const dueAt = isInDependencies(path) ? this.#dependenciesAt + DEPENDENCIES_MS : (this.#notBefore.get(path) ?? 0);
    if (dueAt <= performance.now()) return false;
    this.#dueAt = Math.min(this.#dueAt, dueAt);
    return true;
  }

  /** Whether the paths that could not cross are to be tried again now. */
  retriesDue(): boolean {
    if (performance.now() - this.#retriedAt < RETRY_MS) return false;
    this.#retriedAt = performance.now();
    return true;
  }

  #passAfter(ms: number): void {
    const at = performance.now() + ms;
    if (!this.#isOn || (this.#soon && this.#soon.at <= at)) return;
    clearTimeout(this.#soon?.timer);
    const timer = setTimeout(() => {
      this.#soon = undefined;
      void this.#pass(false);
    }, ms);
    this.#soon = { timer: timer.unref(), at };
  }

  #scanAfter(lastMs: number): void {
    const { ms, times } = this.#parts.needsScans() ? POLLING : CHECKING;
    const scan = async () => {
      const began = performance.now();
      await this.#pass(true);
      if (this.#isOn) this.#scanAfter(Math.min(performance.now() - began, 2000));
    };
    clearTimeout(this.#scan);
    this.#scan = setTimeout(scan, Math.max(ms, lastMs * times)).unref();
  }

  async #pass(scan: boolean): Promise<void> {
    [this.#isPassing, this.#hasNews, this.#dueAt] = [true, false, Number.POSITIVE_INFINITY];
    const hasMore = await this.#parts.pass(scan);
    const now = performance.now();
    this.#isPassing = false;
    for (const [path, time] of this.#notBefore) if (time <= now) this.#notBefore.delete(path);
    if (this.#hasNews) this.#passAfter(GATHER_MS);
    else if (hasMore) this.#passAfter(Math.max(GATHER_MS, Math.min(this.#dueAt - now, 4 * AGAIN_MS)));
  }
}
