import { basename, dirname } from "node:path";
import { setImmediate } from "node:timers/promises";
import { debugFailure } from "@postern/protocol";
import { UntrustedFolder } from "@postern/system";

/** A file system's clock may be coarse, or another machine's. */
const CLOCK_SLACK_MS = 2000;
const ENTRIES_A_TURN = 500;
/** Each level holds a descriptor. */
const MAX_DEPTH = 200;

export interface GrowthQuestion {
  /** Folders, or files that are mounted by themselves. */
  places: string[];
  since: number;
  /** What an empty file counts for, since a disk also runs out of inodes. */
  leastBytes: number;
  /** The count may stop here. */
  enoughBytes: number;
}

/** The space of all that has been made or changed in these places since a time: no less than they have grown. */
export async function changedBytes({ places, since, leastBytes, enoughBytes }: GrowthQuestion): Promise<number> {
  let bytes = 0;
  let entries = 0;

  async function count(parent: UntrustedFolder, name: string, depth: number): Promise<void> {
    if (++entries % ENTRIES_A_TURN === 0) await setImmediate();
    try {
      const stats = parent.stat(name);
      if (stats && stats.ctimeMs >= since - CLOCK_SLACK_MS) bytes += Math.max(stats.blocks * 512, leastBytes);
      if (!stats?.isDirectory() || depth === MAX_DEPTH) return;
      using folder = parent.enter(name);
      for (const child of folder.list()) if (bytes < enoughBytes) await count(folder, child, depth + 1);
    } catch (error) {
      debugFailure("measuring a folder")(error);
    }
  }

  for (const place of places) {
    using parent = new UntrustedFolder(dirname(place), { encoding: "latin1" });
    await count(parent, Buffer.from(basename(place)).toString("latin1"), 0);
  }
  return bytes;
}
