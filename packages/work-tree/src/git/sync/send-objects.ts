import type { Keep } from "./host-refs.ts";
import type { Pair } from "./pair.ts";
import { isId, type Move, type Refs } from "./ref-plan.ts";
import { range, type Staging } from "./staging.ts";

/** Past this many, the rest of a batch that failed is refused without a try of its own. */
const MAX_SINGLE_TRIES = 50;

/** Sends each group of objects home. Returns git's objection to those that it refuses, by the group's name. */
export async function sendObjects(
  pair: Pair,
  staging: Staging,
  groups: Map<string, string[]>,
  known: string[],
): Promise<Map<string, string>> {
  const refused = new Map<string, string>();
  const all = [...groups.values()].flat();
  const objection = all.length > 0 && (await staging.send(all, known));
  if (!objection) return refused;
  // The sandbox may have been repacking while its objects were copied.
  await staging.mirror(pair.inside);
  for (const [name, ids] of groups) {
    const own = refused.size < MAX_SINGLE_TRIES ? ids.length > 0 && (await staging.send(ids, known)) : objection;
    if (own) refused.set(name, own);
  }
  return refused;
}

/** The commits that `tips` lead to and `others` do not. */
export async function unreached(tips: string[], others: string[], staging: Staging): Promise<Set<string>> {
  const listed = await staging.git.text(["rev-list", "--stdin"], { input: range(tips, others) });
  return new Set(listed.split("\n").filter(Boolean));
}

/** The tips that the moves would leave with no branch or tag that leads to them. */
export async function orphanedBy(moves: Move[], host: Refs, staging: Staging): Promise<Keep[]> {
  const after = new Map(host);
  for (const { name, inside } of moves) after.set(name, inside ?? "ref: refs/none");
  const leading = [...after].flatMap(([name, id]) =>
    /^(HEAD|refs\/(heads|tags|postern)\/)/.test(name) && isId(id) ? id : [],
  );
  const old = moves.flatMap(({ name, host: id }): Keep[] => (isId(id) ? [{ kind: "replaced", name, id }] : []));
  if (old.length === 0) return [];
  const orphans = await unreached(
    old.map(({ id }) => id),
    leading,
    staging,
  );
  // A tag may be an object of its own, with a message and a signature.
  return old.filter(({ name, id }) => orphans.has(id) || name.startsWith("refs/tags/"));
}
