import { endSession } from "@postern/client/end-session";
import { awaitWatcher, mailboxPath, openMailbox } from "@postern/client/liveness";
import { codeOf } from "@postern/protocol/errors";

// A watcher that follows a killed one stays silent for some seconds, to be sure that the mailbox is free.
const TRIES = 3;

/** Waits for a watcher whose beat changes, so that no last session is taken for this one. Gives the way to end it. */
export async function joinSession(mailbox: string | undefined): Promise<(code: number) => Promise<unknown>> {
  const folder = await openMailbox(mailboxPath(mailbox));
  for (let tries = 1; ; tries++) {
    try {
      await awaitWatcher(folder, true);
      return (code) => endSession(folder, code);
    } catch (error) {
      if (tries === TRIES || codeOf(error) !== "no_watcher") throw error;
    }
  }
}
