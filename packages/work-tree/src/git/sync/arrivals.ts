import { quote } from "@postern/protocol";
import { HeldPaths } from "./held-paths.ts";
import { type Keep, keptName, unreached } from "./host-refs.ts";
import type { IndexSync } from "./index-sync.ts";
import { InsideRefs } from "./inside-refs.ts";
import type { Pair } from "./pair.ts";
import { type Holds, headOf, isId, type Move, planRefs, type Refs, type Sides, shortName } from "./ref-plan.ts";
import { sendLfsObjects, sendObjects } from "./send-objects.ts";
import type { Staging } from "./staging.ts";

/** What a sandbox has for the user. */
export interface Offer {
  /** All the user's refs, as they are. */
  user: Refs;
  sides: Sides;
  /** Every change is held. */
  review: boolean;
  /** Work that has no ref of the user's to go to. */
  loose: Keep[];
  index: IndexSync;
}

/** What becomes of each ref, what is to be kept under refs/postern/, and what to tell the user once it is. */
export interface Arrivals {
  moves: Move[];
  keeps: Keep[];
  /** `fails`: a commit is not where the user expects it. */
  messages: { text: string; fails: boolean }[];
}

const isTag = (name: string): boolean => name.startsWith("refs/tags/");

/** A refused commit stays within the sandbox's reach, though its branch goes back to the user's. */
function refusal({ inside }: Pair, id: string, objection: string, exists: boolean): string {
  const saved = `refs/refused/${id.slice(0, 10)}`;
  const isSaved = exists && new InsideRefs(inside).swap(saved, id, id);
  return `did not come home (${objection})${isSaved ? `; in a sandbox, it is ${saved}` : ""}`;
}

/** Finds out what `planRefs` must know to hold the moves that could come home. */
async function holdsFor(pair: Pair, staging: Staging, { user, review }: Offer, moves: Move[]) {
  const { keeper, repository } = pair;
  if (!keeper) return undefined;
  const remotes = repository.config.flatMap(([name]) => /^remote\.(.+)\.url$/.exec(name)?.[1] ?? []);
  const own = keeper.own(repository.gitDir, user);
  const holds: Holds = { user, review, remotes, own, forced: new Set(), touching: new Map() };
  // What was set aside or held once has not been accepted, and is examined again when a branch takes it up.
  const accepted = [...user].flatMap(([name, id]) => (isId(id) && !name.startsWith("refs/postern/") ? id : []));
  for (const { name, inside, way } of review ? [] : moves) {
    if (way !== "home" || !isId(inside)) continue;
    const from = name.startsWith("refs/heads/") ? user.get(name) : undefined;
    if (from && (await unreached(staging.git, [from], [inside])).length > 0) holds.forced.add(name);
    const reason = await new HeldPaths(pair, staging.git).ofMove(from, inside, accepted, headOf(user));
    if (reason) holds.touching.set(name, reason);
  }
  return holds;
}

/** Brings home the objects of all that is offered, and decides what becomes of each part. It changes no ref of the user's. */
export async function receive(pair: Pair, staging: Staging, offer: Offer): Promise<Arrivals> {
  const { user, sides, review, loose, index } = offer;
  const leaving = new Map(
    planRefs(sides).flatMap(({ name, way, inside }) => (way !== "in" && isId(inside) ? [[name, inside]] : [])),
  );
  const known = [...new Set([...user.values()].filter(isId))];
  let objections = new Map<string, string>();
  if (leaving.size + loose.length > 0 || index.changedInside) {
    await staging.mirror(pair.inside);
    await sendLfsObjects(pair);
    const groups = new Map([["index", await index.findChanges()]]);
    for (const id of [...leaving.values(), ...loose.map((keep) => keep.id)]) groups.set(id, [id]);
    objections = await sendObjects(pair, staging, groups, known);
    if (objections.has("index")) index.dropChanges();
  }

  const [keeps, messages]: [Keep[], Arrivals["messages"]] = [[], []];
  function keep(kept: Keep, said: string, fails: boolean): void {
    if (user.has(keptName(kept))) return;
    keeps.push(kept);
    messages.push({ text: `${said} at ${keptName(kept)}`, fails });
  }
  const [types, refused] = [await staging.typesOf([...leaving.values()]), new Set<string>()];
  for (const [name, id] of leaving) {
    const objection = objections.get(id) ?? (isTag(name) || types.get(id) === "commit" ? undefined : "it is no commit");
    if (!objection) continue;
    refused.add(name);
    const text = `${quote(shortName(name))} ${refusal(pair, id, objection, types.get(id) !== "missing")}`;
    messages.push({ text, fails: true });
  }
  const holds = await holdsFor(pair, staging, offer, planRefs({ ...sides, refused }));
  const moves = planRefs({ ...sides, refused, holds });
  for (const { name, inside, way, reason } of moves) {
    if (way !== "aside") continue;
    const said = `${quote(shortName(name))} ${reason}, so yours stays as it is, and the sandbox's is`;
    keep({ kind: "diverged", name, id: inside as string }, said, true);
  }
  if (holds) {
    const home = moves.flatMap(({ name, inside, way }): [string, string][] =>
      way === "home" && inside ? [[name, inside]] : [],
    );
    const standing = headOf(new Map([...user, ...home]));
    const held = review ? undefined : await new HeldPaths(pair, staging.git).among(index.given, standing, true);
    index.holds = (path) => held?.has(path) ?? true;
  }
  const reached = [...known, ...[...leaving.values()].filter((id) => !objections.has(id))];
  for (const work of loose) {
    if (objections.has(work.id) || (await unreached(staging.git, [work.id], reached)).length === 0) continue;
    keep(
      work,
      `the sandbox left ${work.kind === "stash" ? "a stash" : "commits on a detached HEAD"}, which you find`,
      false,
    );
    reached.push(work.id);
  }
  return { moves, keeps, messages };
}
