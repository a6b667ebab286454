import { once } from "node:events";
import { createServer } from "node:net";
import { connect } from "@postern/client";
import { messageOf } from "@postern/protocol";
import { listenOn } from "@postern/system";
import { converse } from "./conversation.ts";
import { checkPlacement, type Placement, perform } from "./requests.ts";

/** Serves rexec's clients on a unix socket, until `signal` is aborted. */
export async function serveSocket(
  path: string,
  { mailbox, ...placement }: Placement & { mailbox?: string },
  { notice, signal }: { notice(message: string): void; signal: AbortSignal },
): Promise<void> {
  checkPlacement(placement);
  const postern = await connect({ mailbox });
  const conversations = new Map<AbortController, Promise<unknown>>();
  const server = createServer({ allowHalfOpen: true }, (client) => {
    const stopper = new AbortController();
    const conversation = converse(client, stopper, (request) => perform(postern, placement, request, stopper.signal));
    conversations.set(
      stopper,
      conversation.finally(() => conversations.delete(stopper)),
    );
  });
  await listenOn(server, path, "owner");
  server.on("error", (error) => notice(messageOf(error)));
  notice(`ready: listening on ${path}`);
  if (!signal.aborted) await once(signal, "abort");
  server.close();
  for (const stopper of conversations.keys()) stopper.abort();
  await Promise.all(conversations.values());
  await postern.close();
}
