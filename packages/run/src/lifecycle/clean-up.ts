import { join } from "node:path";
import { debugFailure } from "@postern/protocol";
import type { Settings } from "@postern/settings";
import { startProgram } from "@postern/system";
import { RunFolder } from "../runs/run-folder.ts";
import type { RunRecord } from "../runs/run-record.ts";
import type { Notice } from "../runs/waiting.ts";

/** Cleans up after the runs whose process is dead. One on another engine is left for a day, to a run on that engine. */
export async function cleanUpAbandoned(engine: string | undefined, settings: Settings, notice: Notice): Promise<void> {
  async function cleanUp(folder: RunFolder): Promise<void> {
    if (!folder.abandoned) return;
    if (folder.record?.engine && folder.record.engine !== engine) {
      if (folder.stale) folder.remove();
      return;
    }
    // It needs the journal and the snapshots, which would delay every run's first call to the engine.
    const { cleanUpKilled } = await import("./killed-run.ts");
    await cleanUpKilled(folder, settings, notice);
  }
  await Promise.all(RunFolder.all().map((folder) => cleanUp(folder).catch(debugFailure("cleaning up a dead run"))));
}

/**
 * Leaves a shell waiting on a pipe from this process. If the pipe closes with no word, this process was killed, and the
 * shell starts the clean-up. Nothing else would remove a container that was created and not yet started.
 * Returns the way to call it off.
 */
export function cleanUpIfKilled({ path, record }: RunFolder, { configFile = "" }: Settings): () => Promise<void> {
  const { label, engine = "" } = record as RunRecord;
  const command = [process.execPath, "--", join(__dirname, "clean-up.js"), path, label, engine, configFile];
  const shell = startProgram("/bin/sh", ["-c", 'read -r _ || exec "$@"', "sh", ...command], {
    env: process.env,
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  }).on("error", debugFailure("starting the clean-up process"));
  const pipe = shell.stdin?.on("error", debugFailure("calling off the clean-up process"));
  return () => new Promise((resolve) => (pipe ? pipe.write("\n", () => resolve()) : resolve()));
}
