import { createReadStream, createWriteStream } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { clip } from "@postern/protocol";
import { runProgram } from "@postern/system";
import type { RouteUpstream } from "../routes/route-upstream.ts";
import { isAncestor, limited, uncheckable } from "./ask-server.ts";

// Only git's client knows of --force: to the server, every push moves a ref from one commit to another. So the proxy
// has to show for itself that the old commit is an ancestor of the new one. This machine's git follows the history
// through the pushed pack, and the server's git from where it leaves the pack.

const MAX_PACK_BYTES = 2 * 1024 ** 3;
const GIT_MS = 600_000;
const PACK = "objects/pack/pushed.pack";

/** A pushed pack, in an empty repository of its own. */
export class PushedPack {
  readonly #folder: string;
  readonly #signal: AbortSignal;
  readonly #parents = new Map<string, string[]>();

  private constructor(folder: string, signal: AbortSignal) {
    this.#folder = folder;
    this.#signal = signal;
  }

  /** Keeps the pack on disk while `use` runs. `id` is any of the repository's, and shows its kind of hash. */
  static async with(pack: AsyncIterable<Buffer>, id: string, signal: AbortSignal, use: (pack: PushedPack) => unknown) {
    const folder = await mkdtemp(join(tmpdir(), "postern-push-"));
    try {
      const stored = new PushedPack(folder, signal);
      await stored.#store(pack, id.length === 40 ? "sha1" : "sha256");
      await use(stored);
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  async *read(): AsyncIterable<Buffer> {
    yield* createReadStream(join(this.#folder, PACK));
  }

  async isFastForward(from: string, to: string, upstream: RouteUpstream): Promise<boolean> {
    const history = new Set([to]);
    for (const id of history) for (const parent of this.#parents.get(id) ?? []) history.add(parent);
    const edge = [...history].filter((id) => !this.#parents.has(id));
    return history.has(from) || isAncestor(upstream, from, edge, this.#signal);
  }

  async #store(pack: AsyncIterable<Buffer>, format: string): Promise<void> {
    await this.#git(["init", "--quiet", "--bare", "--template=", `--object-format=${format}`]);
    const bounded = limited(pack, MAX_PACK_BYTES, "it is over 2 GiB; push fewer commits at a time");
    await pipeline(bounded, createWriteStream(join(this.#folder, PACK)));
    await this.#git(["index-pack", PACK]);
    const objects = await this.#git(["cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(objecttype)"]);
    const commits = objects.match(/^\w+(?= commit$)/gm);
    if (!commits) return;
    const listed = await this.#git(["rev-list", "--no-walk=unsorted", "--parents", "--stdin"], commits.join("\n"));
    for (const [id = "", ...parents] of listed.split("\n").map((line) => line.split(" "))) {
      this.#parents.set(id, parents);
    }
  }

  async #git(args: string[], input?: string): Promise<string> {
    const env = { GIT_DIR: this.#folder, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
    const how = { cwd: this.#folder, env, input, signal: this.#signal, timeout: GIT_MS };
    const { failure, stdout, stderr } = await runProgram("git", args, how);
    if (failure) throw uncheckable(clip(stderr || failure, 200));
    return stdout;
  }
}
