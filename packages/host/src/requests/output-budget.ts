import { debugFailure, PosternError, parseRequestFile } from "@postern/protocol";
import { type Folder, isPlain } from "@postern/system";
import type { Allowance } from "../claims/outbox.ts";
import type { Job } from "./job.ts";

/** Counting takes at most this share of the time, however many requests meet the limit. */
const RECOUNT_SHARE = 1 / 10;

export const outputAllowance = (limit: string, most: number, used = 0, wayOut = "print less"): Allowance => ({
  left: most - used,
  exceeded: () => new PosternError("output_limit", `output passed limits.${limit} (${most}): ${wayOut}, or raise it`),
});

/** A running request counts by what it wrote, since its files take room even when a launcher has unlinked them. */
function uncollectedBytes(folder: Folder, running: ReadonlyMap<number, Job>): number {
  let bytes = 0;
  for (const { claim } of running.values()) bytes += claim.outbox.storedBytes;
  for (const name of folder.list()) {
    const file = parseRequestFile(name);
    const stats = (file?.part === "out" || file?.part === "err") && !running.has(file.n) && folder.stat(name);
    if (stats && isPlain(stats)) bytes += stats.size;
  }
  return bytes;
}

/** A service's session has no end, so at the limit it gets back the room of all output that has been collected. */
export function serviceAllowance(most: number, used: number, folder: Folder, running: ReadonlyMap<number, Job>) {
  let recountAt = 0;
  const allowance: Allowance = {
    ...outputAllowance("sessionOutputBytes", most, used, "delete the .out and .err files that have been read"),
    recount() {
      const began = performance.now();
      if (began < recountAt) return;
      try {
        allowance.left = most - uncollectedBytes(folder, running);
      } catch (error) {
        // The share cannot be read just now, so the old count stands.
        debugFailure("counting output")(error);
      }
      recountAt = began + (performance.now() - began) / RECOUNT_SHARE;
    },
  };
  return allowance;
}
