import { setTimeout as sleep } from "node:timers/promises";
import { DONE_FILE } from "@postern/protocol";
import { type Folder, readHostFile } from "@postern/system";
import { awaitWatcher, mailboxPath, openMailbox, unwritable } from "./liveness.ts";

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

// A watcher that follows a killed one stays silent for some seconds, to be sure that the mailbox is free.
const ABSENCE_MS = 12_000;
const SLOW_MS = 5000;

/** Waits for a watcher whose beat changes, so that no last session is taken for this one. Gives the way to end it. */
export async function joinSession(
  mailbox: string | undefined,
  notice: (message: string) => void,
): Promise<(code: number) => Promise<unknown>> {
  const folder = await openMailbox(mailboxPath(mailbox));
  const slow = setTimeout(
    notice,
    SLOW_MS,
    "waiting for the watcher, which may be fetching an image: its log shows how far it is",
  );
  try {
    await awaitWatcher(folder, true, ABSENCE_MS);
  } finally {
    clearTimeout(slow);
  }
  return (code) => endSession(folder, code);
}
