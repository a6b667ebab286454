import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { debuglog } from "node:util";
import { journalAbandoned, removeContainers, TemporaryFolders } from "@postern/host";
import { codeOf, debugFailure, EXIT_POSTERN } from "@postern/protocol";
import { planFromOptions, type Settings } from "@postern/settings";
import { startProgram } from "@postern/system";
import { finishKilledRuns } from "@postern/work-tree";
import { ask } from "../control/ask.ts";
import { RunFolder } from "../runs/run-folder.ts";
import type { RunRecord } from "../runs/run-record.ts";
import { type Notice, untilOver } from "../runs/waiting.ts";

/** Cleans up after the runs whose process is dead. One on another engine is left for a day, to a run on that engine. */
export async function cleanUpAbandoned(engine: string | undefined, settings: Settings, notice: Notice): Promise<void> {
  async function cleanUp(folder: RunFolder): Promise<void> {
    if (!folder.abandoned) return;
    if (folder.record?.engine && folder.record.engine !== engine) {
      if (folder.stale) folder.remove();
      return;
    }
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

/** With `settleMs` it looks twice, since the engine may still be creating a container that the run asked for. */
export async function removeContainersOf(label: string, settleMs = 0): Promise<void> {
  await removeContainers(label);
  if (settleMs > 0) await sleep(settleMs).then(() => removeContainers(label));
}

/** Removes what a dead run left, and journals its request. */
export async function cleanUpKilled(folder: RunFolder, settings: Settings, notice: Notice, settleMs = 0) {
  const { record, mailbox } = folder;
  if (!folder.adopt()) return;
  if (!record) return folder.remove();
  if (record.engine) await removeContainersOf(record.label, settleMs);
  try {
    if (record.root) await new TemporaryFolders(record.root, record.label).removeAll();
    await journalAbandoned({ state: record.state, mailbox }, settings, notice);
    if (record.workspace) await finishKilledRuns(record.workspace, notice, record.root);
  } finally {
    folder.close(EXIT_POSTERN);
  }
}

/** Removes all that is left of a run that is over, its containers included if its process was killed. */
export async function removeRun(folder: RunFolder, notice?: Notice): Promise<void> {
  if (folder.replaced) return;
  if (folder.state === "lost") {
    await cleanUpKilled(folder, planFromOptions(), debuglog("postern"));
    // Its own clean-up process may have been quicker.
    await untilOver(folder, notice);
  }
  folder.remove();
}

const isListening = ({ socket }: RunFolder): Promise<boolean> =>
  ask<boolean>(socket, { op: "ping" }).catch((error) => codeOf(error) !== "not_found");

/** A run that is over gives way to a new one of its name. Of several that try at once, only one removes it. */
export async function freeName(name: string, notice: Notice): Promise<void> {
  const folder = RunFolder.named(name);
  const isOver = folder.damaged ? !(await isListening(folder)) : folder.state === "ended" || folder.state === "lost";
  if (isOver && folder.claimRemoval()) await removeRun(folder, notice);
}
