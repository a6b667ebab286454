import { createReadStream, createWriteStream } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { clip } from "@postern/protocol";
import { runProgram } from "@postern/system";
import type { RouteUpstream } from "../calls/routes.ts";
import type { Exchange } from "../context.ts";
import { isAncestor, limited, uncheckable } from "./ask-server.ts";

// Only git's client knows of --force: to the server, every push moves a ref from one commit to another. So the proxy
// has to show for itself that the old commit is an ancestor of the new one. This machine's git follows the history
// through the pushed pack, and the server's git from where it leaves the pack.

const MAX_PACK_BYTES = 2 * 1024 ** 3;
const GIT_MS = 600_000;
const PACK = "objects/pack/pushed.pack";

type Move = { ref: string; from: string; to: string };

/** Stores a pack in an empty repository at `folder`, and gives the parents of each commit in it. */
async function storePack(folder: string, pack: AsyncIterable<Buffer>, format: string, signal: AbortSignal) {
  async function git(args: string[], input?: string): Promise<string> {
    const env = { GIT_DIR: folder, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
    const how = { cwd: folder, env, input, signal, timeout: GIT_MS };
    const { failure, stdout, stderr } = await runProgram("git", args, how);
    if (failure) throw uncheckable(clip(stderr || failure, 200));
    return stdout;
  }
  await git(["init", "--quiet", "--bare", "--template=", `--object-format=${format}`]);
  const bounded = limited(pack, MAX_PACK_BYTES, "it is over 2 GiB; push fewer commits at a time");
  await pipeline(bounded, createWriteStream(join(folder, PACK)));
  await git(["index-pack", PACK]);
  const objects = await git(["cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(objecttype)"]);
  const commits = objects.match(/^\w+(?= commit$)/gm)?.join("\n");
  const listed = commits
    ? (await git(["rev-list", "--no-walk=unsorted", "--parents", "--stdin"], commits)).split("\n")
    : [];
  return new Map(listed.map((line) => line.split(" ")).map(([id = "", ...parents]) => [id, parents]));
}

async function* contentOf(file: string): AsyncIterable<Buffer> {
  yield* createReadStream(file);
}

/** Gives `use` the refs whose moves are no fast-forward, and the pack again, which is kept on disk while it runs. */
export async function findForced(
  exchange: Exchange,
  upstream: RouteUpstream,
  moves: Move[],
  pack: AsyncIterable<Buffer>,
  use: (forced: string[], pack: AsyncIterable<Buffer>) => Promise<void>,
): Promise<void> {
  const folder = await mkdtemp(join(tmpdir(), "postern-push-"));
  try {
    const parents = await storePack(folder, pack, moves[0]?.to.length === 40 ? "sha1" : "sha256", exchange.signal);
    const forced: string[] = [];
    for (const { ref, from, to } of moves) {
      const history = new Set([to]);
      for (const id of history) for (const parent of parents.get(id) ?? []) history.add(parent);
      const edge = [...history].filter((id) => !parents.has(id));
      if (!history.has(from) && !(await isAncestor(exchange, upstream, from, edge))) forced.push(ref);
    }
    await use(forced, contentOf(join(folder, PACK)));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
