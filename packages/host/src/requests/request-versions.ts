import type { Stats } from "node:fs";
import { requestFile } from "@postern/protocol";
import { type Folder, isPlain } from "@postern/system";

/** Remembers which file each request was read from, to tell when a launcher has put another at its name. */
export class RequestVersions {
  readonly #folder: Folder;
  readonly #read = new Map<number, Pick<Stats, "ino" | "mtimeMs">>();

  constructor(folder: Folder) {
    this.#folder = folder;
  }

  /** Call it after the read, so that a file that is swapped in between is missed rather than run twice. */
  note(n: number): void {
    const stats = this.#folder.stat(requestFile(n, "json"));
    if (stats) this.#read.set(n, { ino: stats.ino, mtimeMs: stats.mtimeMs });
  }

  forget(n: number): void {
    this.#read.delete(n);
  }

  /** Keeps only these numbers, and notes those of them that an earlier watcher read. */
  keepOnly(numbers: Set<number>): void {
    for (const n of this.#read.keys()) if (!numbers.has(n)) this.#read.delete(n);
    for (const n of numbers) if (!this.#read.has(n)) this.note(n);
  }

  /**
   * A wrong yes would run a request twice, so one sign is not enough: some shares renumber their inodes, and some
   * date a file only when it is closed. The same inode counts only if it was written after its answer.
   */
  isReplaced(n: number): boolean {
    const before = this.#read.get(n);
    const now = before && this.#folder.stat(requestFile(n, "json"));
    if (!before || !now || !isPlain(now) || now.mtimeMs === before.mtimeMs) return false;
    const answeredAt = () => this.#folder.stat(requestFile(n, "exit"))?.mtimeMs ?? Number.POSITIVE_INFINITY;
    return now.ino !== before.ino || now.mtimeMs > answeredAt();
  }
}
