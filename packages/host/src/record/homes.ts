import { existsSync, lchownSync, lstatSync, lutimesSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { debugFailure, HOME_PREFIX, PosternError, quote } from "@postern/protocol";
import type { Owner } from "@postern/settings";
import { runProgram, shareOwner } from "@postern/system";
import { listCopies } from "@postern/work-tree";

export const DEFAULT_HOME = `${HOME_PREFIX}default`;

/** Hands something that the watcher just created to the work tree's owner. */
export function giveTo(owner: Owner, path: string): void {
  if (process.getuid?.() === 0) lchownSync(path, owner.uid, owner.gid);
}

/** Makes a folder, and those above it, for the owner of the nearest existing one, who must be able to prune it. */
export function makeSharedFolder(path: string): void {
  if (!existsSync(dirname(path))) makeSharedFolder(dirname(path));
  if (mkdirSync(path, { recursive: true })) shareOwner(path);
}

/**
 * Gives what a root watcher has made in the owner's own record root to them, so that they can prune it. A copy's files
 * are theirs already. Resolves with why that failed, if it did.
 */
export async function handOverRoot(root: string, { uid, gid }: Owner): Promise<string | undefined> {
  if (process.getuid?.() !== 0 || uid === 0 || statSync(root, { throwIfNoEntry: false })?.uid !== uid) return;
  const besideTree = (copy: string) => readdirSync(copy).flatMap((name) => (name === "tree" ? [] : join(copy, name)));
  const paths = [join(root, "git"), ...listCopies(root).flatMap(({ path }) => besideTree(path))].filter(existsSync);
  if (paths.length === 0) return;
  // chown follows no link, even one that a durable sandbox swaps in meanwhile.
  return (await runProgram("chown", ["-hR", `${uid}:${gid}`, ...paths])).failure;
}

/** `postern prune` goes by a home's time, which work deeper in it would leave as it is. */
function markUsed(home: string): void {
  try {
    lutimesSync(home, new Date(), new Date());
  } catch (error) {
    // A home that another user owns is theirs to prune.
    debugFailure("marking a home as used")(error);
  }
}

/** The private homes under the record root. */
export class Homes {
  readonly #root: string;
  readonly #owner: Owner;
  readonly #most: number;

  constructor(root: string, owner: Owner, most: number) {
    this.#root = root;
    this.#owner = owner;
    this.#most = most;
  }

  /** The folder of a checked `home` field, created on first use. Throws `denied`. */
  async provide(home: string): Promise<string> {
    let path = this.#root;
    const steps = home.split("/");
    for (const [index, step] of steps.entries()) {
      const parent = path;
      path = join(parent, step);
      const stats = lstatSync(path, { throwIfNoEntry: false });
      if (stats?.isDirectory()) continue;
      if (stats) throw new PosternError("denied", `home ${quote(home)} passes through a link or file: use a folder`);
      if (index < steps.length - 1) makeSharedFolder(path);
      else this.#create(home, parent, path);
    }
    const { uid } = lstatSync(path);
    // A watcher that is not root gives nothing away. In a shared work tree or a new claim, its user is the sandbox's.
    const isWatchersOwn = uid !== 0 && uid === process.getuid?.();
    if (uid !== this.#owner.uid && !isWatchersOwn) await this.#handOver(home, path);
    markUsed(path);
    return path;
  }

  /** The home was made when the work tree had another owner. */
  async #handOver(home: string, path: string): Promise<void> {
    const { uid, gid } = this.#owner;
    // chown follows no link, even one that is swapped in meanwhile. It does the top folder last, so it can be resumed.
    if (!(await runProgram("chown", ["-hR", `${uid}:${gid}`, path])).failure) return;
    const fault = `home ${quote(home)} belongs to user ${lstatSync(path).uid}, and the work tree to user ${uid}`;
    throw new PosternError("denied", `${fault}: as root, run chown -hR ${uid}:${gid} ${quote(path)}`);
  }

  #create(home: string, parent: string, path: string): void {
    if (readdirSync(parent).length >= this.#most) {
      const message = `home ${quote(home)} would pass limits.homes (${this.#most}): use an existing home, or raise it`;
      throw new PosternError("denied", message);
    }
    mkdirSync(path, { recursive: true, mode: 0o700 });
    giveTo(this.#owner, path);
  }
}
