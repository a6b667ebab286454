import { quote } from "@postern/protocol";
import { type Keep, keptName } from "./host-refs.ts";
import type { IndexSync } from "./index-sync.ts";
import { InsideRefs } from "./inside-refs.ts";
import { sendLfsObjects } from "./lfs.ts";
import type { Pair } from "./pair.ts";
import { isId, type Move, type Refs, shortName, targetOf } from "./ref-plan.ts";
import { harmToHidden, sendObjects, unreached } from "./send-objects.ts";
import type { Staging } from "./staging.ts";

/** What a sandbox has for the user. */
export interface Offer {
  host: Refs;
  /** Those that cannot come home are turned aside, or back, in place. */
  moves: Move[];
  /** Work that has no ref of the user's to go to. */
  loose: Keep[];
  index: IndexSync;
}

/** What is to be kept under refs/postern/, and what to tell the user once it is. */
export interface Arrivals {
  keeps: Keep[];
  messages: string[];
}

/** A refused commit stays within the sandbox's reach, though its branch goes back to the user's. */
function refusal({ inside }: Pair, id: string, objection: string, exists: boolean): string {
  const saved = `refs/refused/${id.slice(0, 10)}`;
  const isSaved = exists && new InsideRefs(inside).swap(saved, id, id);
  return `did not come home (${objection})${isSaved ? `; in a sandbox, it is ${saved}` : ""}`;
}

/** Brings home the objects of all that is offered, and decides what becomes of each part. It changes no ref of the user's. */
export async function receive(pair: Pair, staging: Staging, { host, moves, loose, index }: Offer): Promise<Arrivals> {
  const arrivals: Arrivals = { keeps: [], messages: [] };
  const leaving = new Map(
    moves.flatMap((move) => (move.way !== "in" && isId(move.inside) ? [[move, move.inside]] : [])),
  );
  if (leaving.size + loose.length === 0 && !index.changedInside) return arrivals;
  await staging.mirror(pair.inside);
  await sendLfsObjects(pair);
  const known = [...new Set([...host.values()].filter(isId))];
  const groups = new Map([["index", await index.findChanges()]]);
  for (const id of [...leaving.values(), ...loose.map((keep) => keep.id)]) groups.set(id, [id]);
  const refused = await sendObjects(pair, staging, groups, known);
  if (refused.has("index")) index.dropChanges();

  const where = pair.repository.id === "." ? "" : `in the submodule ${quote(pair.repository.top)}, `;
  function keep(kept: Keep, said: string): void {
    if (host.has(keptName(kept))) return;
    arrivals.keeps.push(kept);
    arrivals.messages.push(`${where}${said} at ${keptName(kept)}`);
  }
  // What was set aside once has not been accepted, and is examined again when a branch takes it up.
  const accepted = [...host].flatMap(([name, id]) => (isId(id) && !name.startsWith("refs/postern/") ? id : []));
  const types = await staging.typesOf([...leaving.values()]);
  for (const [move, id] of leaving) {
    const [name, isTag] = [quote(shortName(move.name)), move.name.startsWith("refs/tags/")];
    const objection = refused.get(id) ?? (isTag || types.get(id) === "commit" ? undefined : "it is no commit");
    if (objection) {
      move.way = "in";
      arrivals.messages.push(`${where}${name} ${refusal(pair, id, objection, types.get(id) !== "missing")}`);
      continue;
    }
    const reason = move.reason ?? (isTag ? undefined : await harmToHidden(pair, staging, id, accepted));
    if (!reason) continue;
    move.way = "aside";
    keep({ kind: "diverged", name: move.name, id }, `${name} ${reason}, so yours stays as it is, and the sandbox's is`);
  }
  const reached = [...known, ...[...leaving.values()].filter((id) => !refused.has(id))];
  for (const work of loose) {
    if (refused.has(work.id) || (await unreached([work.id], reached, staging)).size === 0) continue;
    keep(work, `the sandbox left ${work.kind === "stash" ? "a stash" : "commits on a detached HEAD"}, which you find`);
  }
  return arrivals;
}

/** HEAD cannot follow the sandbox onto a new branch that stays out. */
export function holdHeadBack(moves: Move[]): void {
  const head = moves.find(({ name }) => name === "HEAD");
  const staysOut = ({ name, way, host }: Move) => name === targetOf(head?.inside) && way !== "home" && !host;
  if (head && moves.some(staysOut)) head.way = "in";
}
