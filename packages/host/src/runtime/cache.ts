// Folders that take long to make, and that sandboxes mount: runtimes and roots.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { debugFailure, tolerate } from "@postern/protocol";
import { namesIn } from "@postern/system";

const DAY_MS = 24 * 60 * 60 * 1000;
const UNUSED_FOR_MS = 30 * DAY_MS;

export const isPlaced = (folder: string): boolean => namesIn(folder).length > 0;

/** Makes `folder` go whole, since a part of it would be taken for all. */
export function removeFromCache(folder: string): void {
  const aside = `${folder}.${process.pid}`;
  try {
    fs.renameSync(folder, aside);
  } catch (error) {
    tolerate("ENOENT")(error);
  }
  fs.rmSync(aside, { recursive: true, force: true });
}

function prune(cache: string): void {
  for (const name of fs.readdirSync(cache).filter((entry) => /^(runtime|root)-/.test(entry))) {
    const stats = fs.statSync(join(cache, name), { throwIfNoEntry: false });
    if (stats && Date.now() - stats.mtimeMs > UNUSED_FOR_MS) removeFromCache(join(cache, name));
  }
}

type Fill = (staging: string) => Promise<string>;

async function place(folder: string, fill: Fill): Promise<void> {
  fs.mkdirSync(dirname(folder), { recursive: true });
  prune(dirname(folder));
  const staging = fs.mkdtempSync(`${folder}.`);
  try {
    fs.renameSync(await fill(staging), folder);
  } catch (error) {
    if (!isPlaced(folder)) throw error;
  } finally {
    fs.rmSync(staging, { recursive: true, force: true });
  }
}

/**
 * The real path of a cached folder, which appears whole on first need. `fill` gets a private folder to work in, and gives
 * the one that is to be `folder`. Of several watchers, the first wins.
 */
export async function provideCached(folder: string, fill: Fill): Promise<string> {
  if (!isPlaced(folder)) await place(folder, fill);
  markUsed(folder);
  return fs.realpathSync(folder);
}

/** Keeps a folder from being pruned for another while. */
export function markUsed(folder: string): void {
  try {
    fs.utimesSync(folder, new Date(), new Date());
  } catch (error) {
    // A cache that someone else owns is theirs to prune.
    debugFailure("marking a cached folder as used")(error);
  }
}

/** Keeps folders from being pruned, until the timer is cleared. */
export const keepUsed = (folders: () => string[]): NodeJS.Timeout =>
  setInterval(() => folders().forEach(markUsed), DAY_MS).unref();
