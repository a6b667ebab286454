import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, quote } from "@postern/protocol";
import { readStoredIfWhole, writeStored } from "@postern/system";
import * as z from "zod";
import { runRoundWithObjects } from "../objects/loan.ts";
import { adoptSubmodule, newSubmodules } from "../sync/new-submodules.ts";
import { type Pair, saveAgreed } from "../sync/pair.ts";
import { insideStamp, type Stamps, stampsOf } from "../sync/stamp.ts";
import { entriesOf, STEP_MS } from "../trusted-files.ts";
import type { Places } from "./places.ts";

/** The state of a pair in which a round last found nothing more to do. */
const SETTLED = {
  what: "the last round of a private git folder",
  version: 1,
  schema: z.object({ host: z.string().optional(), inside: z.string().optional(), stashed: z.boolean() }),
};

function isSettled({ store }: Pair, { host, inside }: Stamps, last: boolean): boolean {
  const settled = readStoredIfWhole(SETTLED, join(store, "settled.json"));
  if (!host || !inside || !settled) return false;
  return settled.host === host && settled.inside === inside && !(last && settled.stashed);
}

/**
 * A round's own writes change the folder's stamp, which would call for a second round. Where no sandbox can be at work,
 * not even a killed watcher's, nothing else has changed it.
 */
async function afterRound({ path }: Places, pair: Pair, before: Stamps): Promise<Stamps> {
  const isUnused = () => entriesOf(join(path, "at-work")).length === 0;
  if (!pair.idle || !isUnused()) return before;
  await sleep(STEP_MS + 1);
  const inside = insideStamp(pair);
  return isUnused() ? { ...before, inside } : before;
}

async function runRounds(places: Places, pairs: Pair[], last: boolean): Promise<string | undefined> {
  let fault: string | undefined;
  // Submodules first: the user's `git status` wants the commit that the parent is about to name.
  for (const pair of pairs.toReversed()) {
    const stamps = stampsOf(pair);
    if (isSettled(pair, stamps, last)) continue;
    try {
      const end = await runRoundWithObjects(pair, last);
      const lock = quote(join(pair.repository.gitDir, "index.lock"));
      if (end === "locked") fault = `a git command holds a lock, such as ${lock}`;
      else {
        const settled = { ...(await afterRound(places, pair, stamps)), stashed: end === "stashed" };
        writeStored(SETTLED, join(pair.store, "settled.json"), settled, { fsync: false });
      }
    } catch (error) {
      fault = messageOf(error);
    }
  }
  return fault;
}

async function adoptOne(places: Places, pairs: Pair[]): Promise<boolean> {
  for (const found of newSubmodules(pairs)) {
    const agreed = await adoptSubmodule(found);
    if (!agreed) continue;
    saveAgreed({ store: places.storeOf(join(found.parent.repository.id, found.path)) }, agreed);
    return true;
  }
  return false;
}

/**
 * Runs a round for each repository in which either side has changed, and returns what stood in the way, if anything.
 * When nothing has changed it takes no lock and starts no git.
 */
export async function exchange(
  places: Places,
  look: () => Promise<Pair[]>,
  last: boolean,
): Promise<string | undefined> {
  let pairs = await look();
  const settled = pairs.every((pair) => isSettled(pair, stampsOf(pair), last));
  if (settled && newSubmodules(pairs).length === 0) return undefined;
  // The files first, so that neither side has a commit whose changes its folder lacks.
  if (places.copy && !(await places.copy.flush())) return "a git command holds a lock";
  return places.locked(async () => {
    for (; ; pairs = await look()) {
      const fault = await runRounds(places, pairs, last);
      if (!(await adoptOne(places, pairs))) return fault;
    }
  });
}
