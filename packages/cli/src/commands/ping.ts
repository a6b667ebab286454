import { awaitWatcher, mailboxPath, openMailbox } from "@postern/client/liveness";
import { printable } from "@postern/protocol/printable";
import { print } from "../say.ts";

export async function ping(flags: { mailbox?: string; json?: boolean }): Promise<number> {
  const host = await awaitWatcher(await openMailbox(mailboxPath(flags.mailbox)), true);
  await print(flags.json ? JSON.stringify(host) : printable(`ready: ${host.runner} runner, session ${host.session}`));
  return 0;
}
