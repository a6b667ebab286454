import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { addAbortSignal } from "node:stream";
import { buffer } from "node:stream/consumers";
import { debugFailure } from "@postern/protocol";
import { sendHead } from "../calls/relay.ts";
import type { RouteUpstream } from "../calls/routes.ts";
import type { Exchange } from "../context.ts";
import { Denial } from "../policy/denial.ts";
import type { Header } from "../upstream/headers.ts";
import { advertisedRefs, FLUSH, pktLine } from "./push.ts";

// What the proxy itself asks of a git server, to judge a push.

export const PUSH_REFS = "/info/refs?service=git-receive-pack";
const MAX_ADVERTISEMENT_BYTES = 128 * 1024 * 1024;
const MAX_HAVES = 256;
const MAX_PREAMBLE_BYTES = 64 * 1024;

export const uncheckable = (cause: string) => new Denial("git_refused", `this push cannot be checked: ${cause}`);

async function ask({ dialer, signal }: Exchange, upstream: RouteUpstream, path: string, body?: string) {
  // At a URL without .git, GitHub serves git only to a client that names itself so.
  const headers: Header[] = [["User-Agent", "git/2.0 (postern)"]];
  if (body) headers.push(["Content-Type", "application/x-git-upload-pack-request"]);
  const { outgoing } = sendHead(dialer, body ? "POST" : "GET", upstream.passage(path, headers), []);
  addAbortSignal(signal, outgoing).on("error", debugFailure("ask a git server"));
  const [reply] = (await once(outgoing.end(body), "response")) as [IncomingMessage];
  if (reply.statusCode === 200) return reply;
  reply.destroy();
  throw uncheckable(`the server answered ${reply.statusCode} at ${path}; try again`);
}

export async function* limited(body: AsyncIterable<Buffer>, most: number, cause: string) {
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > most) throw uncheckable(cause);
    yield chunk;
  }
}

export const readAdvertisement = (body: AsyncIterable<Buffer>): Promise<Buffer> =>
  buffer(limited(body, MAX_ADVERTISEMENT_BYTES, "the server's list of refs is over 128 MiB"));

export async function refsOn(exchange: Exchange, upstream: RouteUpstream): Promise<Set<string>> {
  const refs = advertisedRefs(await readAdvertisement(await ask(exchange, upstream, PUSH_REFS)));
  if (!refs) throw uncheckable("the server gave no list of its refs");
  return refs;
}

/** Asks the server what one who has `haves` lacks of `id`. It is their ancestor if that pack is empty. */
export async function isAncestor(exchange: Exchange, upstream: RouteUpstream, id: string, haves: string[]) {
  const had = haves.slice(0, MAX_HAVES).map((have) => pktLine(`have ${have}\n`));
  const question = [pktLine(`want ${id} multi_ack_detailed\n`), FLUSH, ...had, pktLine("done\n")].join("");
  let read = Buffer.alloc(0);
  for await (const chunk of await ask(exchange, upstream, "/git-upload-pack", question)) {
    read = Buffer.concat([read, chunk]);
    const pack = read.indexOf("PACK");
    if (pack !== -1 && read.length >= pack + 12) return read.readUInt32BE(pack + 8) === 0;
    if (read.length > MAX_PREAMBLE_BYTES) break;
  }
  throw uncheckable("the server did not say where the branch is; fetch, and try again");
}
