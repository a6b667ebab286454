import { codeOf } from "@postern/protocol";
import type { Folder } from "@postern/system";
import { endSession } from "./end-session.ts";
import { awaitWatcher, mailboxPath, openMailbox } from "./liveness.ts";

// A watcher that follows a killed one stays silent for some seconds, to be sure that the mailbox is free.
const TRIES = 3;
const SLOW_MS = 5000;

async function awaitBeat(folder: Folder): Promise<unknown> {
  for (let tries = 1; ; tries++) {
    try {
      return await awaitWatcher(folder, true);
    } catch (error) {
      if (tries === TRIES || codeOf(error) !== "no_watcher") throw error;
    }
  }
}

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
    await awaitBeat(folder);
  } finally {
    clearTimeout(slow);
  }
  return (code) => endSession(folder, code);
}
