import { dirname, join } from "node:path";
import { quote } from "@postern/protocol";
import { hiddenPaths } from "@postern/settings";
import { readStoredIfWhole, UntrustedFolder, writeStored } from "@postern/system";
import * as z from "zod/mini";
import { type TreePath, textOf, toTreePath } from "../files/tree-path.ts";
import { inWorkTree } from "../git/blobs.ts";
import type { Places } from "../git/folders/places.ts";
import { markEntries } from "../git/index-entries.ts";
import { giveTree } from "../git/sync/checkout.ts";
import { IndexFile, readIndex } from "../git/sync/index-file.ts";
import type { Pair } from "../git/sync/pair.ts";
import { Staging } from "../git/sync/staging.ts";

/** The paths, from the work tree's top, that were taken out of a checkout. */
const FORMAT = { what: "the hidden paths of a checkout", version: 1, schema: z.object({ paths: z.array(z.string()) }) };

export interface Hiding {
  /** The entries of the `hide` setting. */
  hide: string[];
  hides(path: TreePath): boolean;
  /** Another sandbox is at work there, which must not get back what it may not see. */
  shared: boolean;
}

/**
 * Takes what is hidden out of a branch's checkout, and puts back what no longer is. Git has what was committed. The rest
 * is uncommitted work, which waits beside the checkout. Returns the paths that the index must allow for.
 */
export async function hideInCheckout(places: Places, pair: Pair, { hide, hides, shared }: Hiding): Promise<string[]> {
  const [{ path: folder, tree, prefix }, file] = [places, join(places.path, "hidden.json")];
  const earlier = readStoredIfWhole(FORMAT, file)?.paths ?? [];
  if (hide.length + earlier.length === 0) return [];
  const staging = Staging.of(pair);
  const index = new IndexFile(staging).fill(readIndex(pair.inside), pair.inside);
  const git = index.git.with({ workTree: join(folder, "top") });
  const start = prefix ? `${toTreePath(prefix)}/` : "";
  const indexed = [...(await index.entries())];
  const entries = new Map(indexed.flatMap(([whole, entry]) => inWorkTree(prefix, whole).map((path) => [path, entry])));

  const isHidden = (path: TreePath) => shared || hides(path);
  const found = [...hiddenPaths(tree, hide).map(toTreePath), ...[...entries.keys()].filter(hides)];
  const save = (paths: TreePath[]) => writeStored(FORMAT, file, { paths }, { fsync: false });
  const all = [...new Set([...earlier, ...found])].sort();
  save(all);

  using root = new UntrustedFolder(folder, { encoding: "latin1", owner: pair.owner });
  const [inTree, aside] = [(path: TreePath) => `top/${start}${path}`, (path: TreePath) => `hidden/${path}`];
  function move(from: string, to: string): void {
    root.enter(dirname(to), { create: true }).close();
    root.rename(from, to);
  }
  const present = all.filter((path) => hides(path) && root.stat(inTree(path)));
  const modified = new Set(present.length > 0 ? await git.records(["ls-files", "-z", "--modified"]) : []);
  for (const path of present) {
    // With the user's put away already, what has its name is a sandbox's own.
    if (!root.stat(inTree(path)) || root.stat(aside(path))) continue;
    const isCommitted = entries.get(path)?.absent === false && !modified.has(start + path);
    if (!isCommitted || !root.unlink(inTree(path))) move(inTree(path), aside(path));
  }

  const loosened = earlier.filter((path) => !isHidden(path));
  const blocked = loosened.filter((path) => root.stat(aside(path)) && root.stat(inTree(path)));
  for (const path of loosened) if (root.stat(aside(path)) && !root.stat(inTree(path))) move(aside(path), inTree(path));
  const missing = loosened.filter((path) => entries.has(path) && !root.stat(inTree(path))).map((path) => start + path);
  if (missing.length > 0) {
    await staging.mirror(pair.inside);
    await markEntries(index.git, missing, "absent", false);
    await git.bytes(["checkout-index", "-q", "-z", "--stdin"], { records: missing });
    giveTree(pair.owner, join(folder, "top"));
  }
  for (const path of blocked) {
    const kept = quote(join(folder, textOf(aside(path))));
    pair.notice(
      `a sandbox made its own ${quote(textOf(path))} while that was hidden, so the earlier one stays in ${kept}`,
    );
  }
  const hidden = all.filter(isHidden);
  save(hidden);
  return hidden.map(textOf);
}
