import { setTimeout as sleep } from "node:timers/promises";
import { DONE_FILE } from "@postern/protocol";
import { type Folder, readHostFile } from "@postern/system";
import { unwritable } from "./liveness.ts";

const LOOK_EVERY_MS = 20;
const SILENCE_MS = 2000;

/** Writes `done`, unless someone was first, and waits for a live watcher to act on it. Returns whether it wrote. */
export async function endSession(folder: Folder, code: number): Promise<boolean> {
  try {
    if (!folder.publishFirst(DONE_FILE, `${code}\n`)) return false;
  } catch (error) {
    throw unwritable(folder.name, error);
  }
  for (let stillMs = 0, beat = 0; stillMs < SILENCE_MS && folder.stat(DONE_FILE); stillMs += LOOK_EVERY_MS) {
    const host = readHostFile(folder);
    if (!host || host.state === "stopped") break;
    if (host.beat !== beat) [beat, stillMs] = [host.beat, 0];
    await sleep(LOOK_EVERY_MS);
    folder.refresh(DONE_FILE);
  }
  return true;
}
