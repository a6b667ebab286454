import { uptime } from "node:os";
import { debugFailure } from "@postern/protocol";
import type { SideName } from "../files/agreed.ts";
import type { FileSync } from "../files/sync.ts";
import { type TreePath, toTreePath } from "../files/tree-path.ts";
import type { About } from "./about.ts";

/** A file's time lags the clock by a tick, and the machine's uptime is rounded. */
const SLACK_MS = 100;

/** It moves when the clock is set, which could make a new change look old. */
export const bootTime = (): number => Date.now() - uptime() * 1000;

const isSameClock = (boot: number): boolean => Math.abs(boot - bootTime()) <= SLACK_MS / 2;

/** Scans sides for what has changed since their last scan, where that can be done. Gives those on which it cannot. */
export async function scanByTimes(
  sync: FileSync,
  { scanned, policy }: About,
  sides: readonly SideName[],
): Promise<SideName[]> {
  if (!scanned || !isSameClock(scanned.boot) || scanned.top !== sync.sides.user.find("")?.ino) return [...sides];
  for (const path of scanned.left) sync.reconsider(path);
  const apart = policy.apart.map(toTreePath);
  const scan = (side: SideName) =>
    sync.scanSince(side, scanned[side] - SLACK_MS, apart).catch(debugFailure("scanning by change times"));
  return (await Promise.all(sides.map(scan))).every(Boolean) ? [] : [...sides];
}

/** What to store of scans that began at these times. `seen` are paths that do not cross, and that the next must meet too. */
export function scanRecord(
  sync: FileSync,
  times: Omit<NonNullable<About["scanned"]>, "left">,
  seen: TreePath[],
): About["scanned"] {
  const { user, copy } = sync.sides;
  const left = [...seen.filter((path) => user.find(path) ?? copy.find(path)), ...sync.obstacles.keys()];
  return isSameClock(times.boot) ? { ...times, left } : undefined;
}
