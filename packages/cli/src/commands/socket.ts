import { createServer } from "node:net";
import { constants } from "node:os";
import { connect } from "@postern/client/sdk";
import { messageOf } from "@postern/protocol/errors";
import { say } from "../say.ts";
import { converse } from "../socket/conversation.ts";
import { listenPrivately } from "../socket/listen.ts";
import { checkPlacement, type Placement, perform } from "../socket/requests.ts";

export async function socket(
  path: string,
  { mailbox, ...placement }: Placement & { mailbox?: string },
): Promise<number> {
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
  const stopped = new Promise<number>((resolve) => {
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"] as const) {
      process.once(signal, () => resolve(128 + constants.signals[signal]));
    }
  });
  await listenPrivately(server, path);
  server.on("error", (error) => say(messageOf(error)));
  say(`ready: listening on ${path}`);
  const code = await stopped;
  server.close();
  for (const stopper of conversations.keys()) stopper.abort();
  await Promise.all(conversations.values());
  await postern.close();
  return code;
}
