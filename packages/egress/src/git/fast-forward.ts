import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { debugFailure } from "@postern/protocol";
import type { RouteUpstream } from "../routes/route-upstream.ts";
import { requestOptions } from "../upstream/relay.ts";
import { commitsIn } from "./pack-commits.ts";
import { FLUSH, type Push, pktLine } from "./push.ts";

// Only git's client knows of --force: to the server, every push moves a ref from one commit to another. So the proxy
// has to show for itself that the old commit is an ancestor of the new one.

const MAX_HAVES = 256;
const MAX_PREAMBLE_BYTES = 64 * 1024;

/** The commits at which the history of `tip` leaves the pack. */
function edgeOf(tip: string, parents: Map<string, string[]>): string[] {
  const seen = new Set([tip]);
  for (const id of seen) for (const parent of parents.get(id) ?? []) seen.add(parent);
  return [...seen].filter((id) => !parents.has(id));
}

/** Asks the server what one who has `haves` lacks of `id`. It is their ancestor if that pack is empty. */
async function isAncestor(upstream: RouteUpstream, id: string, haves: string[], signal: AbortSignal): Promise<boolean> {
  const onward = upstream.onward("/git-upload-pack", [["Content-Type", "application/x-git-upload-pack-request"]]);
  const had = haves.slice(0, MAX_HAVES).map((have) => pktLine(`have ${have}\n`));
  const asking = request({ ...requestOptions("POST", onward), signal }).on("error", debugFailure("ask for ancestors"));
  asking.end([pktLine(`want ${id} multi_ack_detailed\n`), FLUSH, ...had, pktLine("done\n")].join(""));
  const [reply] = (await once(asking, "response")) as [IncomingMessage];
  let read = Buffer.alloc(0);
  for await (const chunk of reply) {
    read = Buffer.concat([read, chunk]);
    const pack = read.indexOf("PACK");
    if (pack !== -1 && read.length >= pack + 12) return reply.statusCode === 200 && read.readUInt32BE(pack + 8) === 0;
    if (read.length > MAX_PREAMBLE_BYTES) break;
  }
  return false;
}

/** By ref, why a push would lose something that the server has. */
export async function lossesOf(push: Push, upstream: RouteUpstream, signal: AbortSignal): Promise<Map<string, string>> {
  const losses = new Map<string, string>();
  let parents: Map<string, string[]> | undefined;
  for (const { ref, from, to } of push.updates) {
    if (!to) losses.set(ref, "a deletion needs --git-force");
    else if (from && ref.startsWith("refs/tags/")) losses.set(ref, "moving a tag needs --git-force");
    else if (from) {
      parents ??= commitsIn(push.pack, to.length === 40 ? "sha1" : "sha256");
      const edge = edgeOf(to, parents);
      if (edge.includes(from) || (await isAncestor(upstream, from, edge, signal))) continue;
      losses.set(ref, "a forced push needs --git-force");
    }
  }
  return losses;
}
