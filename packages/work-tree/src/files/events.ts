import { existsSync, type FSWatcher, readFileSync, statfsSync, utimesSync, watch, writeFileSync } from "node:fs";
import { join } from "node:path";
import { debugFailure } from "@postern/protocol";
import { HAS_PROC } from "@postern/system";
import type { SideName } from "./agreed.ts";
import { isGone, type Side } from "./side.ts";
import { childOf, type TreePath } from "./tree-path.ts";

/** The disks that only this kernel writes, by the numbers that `statfs` gives them. Any other may be a share. */
const LOCAL_DISKS = Object.values({
  ext: 0xef53,
  xfs: 0x58465342,
  btrfs: 0x9123683e,
  tmpfs: 0x01021994,
  overlay: 0x794c7630,
  zfs: 0x2fc12fc1,
  f2fs: 0xf2f52010,
  bcachefs: 0xca451a4e,
});
const QUEUE_SIZE = "/proc/sys/fs/inotify/max_queued_events";
const USUAL_QUEUE = 16_384;
const MARKER = "barrier";
const BARRIER_MS = 1000;

/** Gets no path when events may have been lost. */
type OnChange = (path?: TreePath, side?: SideName) => void;

/** File events from both sides. They are hints: only where `isComplete` holds does silence mean that nothing changed. */
export class Events {
  /** So many events at once may have overflowed the kernel's queue, which other watchers share, and which drops them without a word. */
  readonly burst = (existsSync(QUEUE_SIZE) ? Number(readFileSync(QUEUE_SIZE, "utf8")) : USUAL_QUEUE) / 4;
  readonly #sides: Record<SideName, Side>;
  readonly #folder: string;
  readonly #onChange: OnChange;
  readonly #watchers = { user: new Map<TreePath, FSWatcher>(), copy: new Map<TreePath, FSWatcher>() };
  readonly #complete: Record<SideName, boolean>;
  #marker: FSWatcher | undefined;
  #onMarker = () => {};

  /** `folder` is Postern's own, on the copy's disk. */
  constructor(sides: Record<SideName, Side>, folder: string, onChange: OnChange) {
    this.#sides = sides;
    this.#folder = folder;
    this.#onChange = onChange;
    const isLocal = ({ root }: Side) => HAS_PROC && LOCAL_DISKS.includes(statfsSync(root).type >>> 0);
    this.#complete = { user: isLocal(sides.user), copy: isLocal(sides.copy) };
  }

  isComplete(side: SideName): boolean {
    return this.#complete[side];
  }

  watches(side: SideName, folder: TreePath): boolean {
    return this.#watchers[side].has(folder);
  }

  /** Watches what is at the path now, in place of what was. */
  watch(side: SideName, folder: TreePath): void {
    // macOS watches a whole tree at once, and is slow to watch many folders.
    const recursive = process.platform === "darwin";
    const watchers = this.#watchers[side];
    const old = watchers.get(folder);
    if (recursive && (folder || old)) return;
    try {
      const options = { persistent: false, recursive, encoding: "latin1" } as const;
      const watcher = watch(this.#sides[side].placeOf(folder), options, (_, name) =>
        this.#onChange(name ? childOf(folder, name) : undefined, side),
      );
      watchers.set(
        folder,
        watcher.on("error", (error) => this.#giveUp(side, error)),
      );
      old?.close();
    } catch (error) {
      if (!isGone(error) && (error as NodeJS.ErrnoException).code !== "EACCES") this.#giveUp(side, error);
    }
  }

  /** Stops watching a folder that has gone. */
  forget(folder: TreePath): void {
    for (const [side, watchers] of Object.entries(this.#watchers)) {
      if (!watchers.has(folder) || this.#sides[side as SideName].find(folder)) continue;
      watchers.get(folder)?.close();
      watchers.delete(folder);
    }
  }

  /** Resolves once every earlier event has been delivered, since this process has one queue for all of them. */
  async drain(): Promise<void> {
    if (!this.#complete.user && !this.#complete.copy) return;
    const marker = join(this.#folder, MARKER);
    let timer: NodeJS.Timeout | undefined;
    try {
      if (!this.#marker) writeFileSync(marker, "");
      this.#marker ??= watch(marker, { persistent: false }, () => this.#onMarker()).on(
        "error",
        debugFailure("the barrier"),
      );
      await new Promise<void>((resolve, reject) => {
        this.#onMarker = resolve;
        timer = setTimeout(() => reject(new Error("its event was lost")), BARRIER_MS);
        utimesSync(marker, new Date(), new Date());
      });
    } catch (error) {
      debugFailure("the barrier")(error);
      this.#marker?.close();
      this.#marker = undefined;
      this.#onChange();
    } finally {
      clearTimeout(timer);
    }
  }

  close(): void {
    this.#marker?.close();
    for (const watchers of Object.values(this.#watchers)) for (const watcher of watchers.values()) watcher.close();
  }

  /** As when the system's limit on watches is reached. Scans take over. */
  #giveUp(side: SideName, error: unknown): void {
    debugFailure("watching the work tree")(error);
    this.#complete[side] = false;
  }
}
