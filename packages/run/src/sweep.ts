import { spawn } from "node:child_process";
import { join } from "node:path";
import type { Settings } from "@postern/settings";
import { RunFolder } from "./run-folder.ts";

/** Clears away the runs whose process is dead. One on another engine is left for a day, to a run on that engine. */
export async function sweepAbandoned(
  engine: string | undefined,
  settings: Settings,
  notice: (message: string) => void,
): Promise<void> {
  await Promise.allSettled(
    RunFolder.all().map(async (run) => {
      if (!run.abandoned) return;
      if (run.record?.engine && run.record.engine !== engine) return run.stale && run.remove();
      return (await import("./clear-away.ts")).clearAway(run, settings, notice);
    }),
  );
}

/**
 * Leaves a shell waiting on a pipe from this process. If the pipe closes with no word, this process was killed, and the
 * shell becomes the sweeper. Nothing else would remove a container that was created and not yet started.
 * Returns the way to call it off.
 */
export function sweepIfKilled({ path }: RunFolder, { configFile = "" }: Settings): () => Promise<void> {
  const sweeper = [process.execPath, "--", join(__dirname, "sweeper.js"), path, configFile];
  // Not execa, which takes longer to load than this takes to run.
  const { stdin } = spawn("/bin/sh", ["-c", 'read -r _ || exec "$@"', "sh", ...sweeper], {
    cwd: "/",
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  }).on("error", () => {});
  stdin.on("error", () => {});
  return () => new Promise((resolve) => stdin.write("\n", () => resolve()));
}
