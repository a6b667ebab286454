import { isatty } from "node:tty";
import { EXIT_POSTERN } from "@postern/protocol";
import { findCheckouts, findLeftovers, type Leftover, removeLeftovers } from "@postern/run";
import { answerTo, isYes } from "../questions.ts";
import { print, say } from "../say.ts";
import { shortAge, shortPath, shortSize, table } from "../table.ts";

const totalOf = (leftovers: Leftover[]): string => shortSize(leftovers.reduce((sum, { bytes }) => sum + bytes, 0));

/** Anything but a yes keeps it, and so does the end of the input. */
async function chooseWork(work: Leftover[]): Promise<Leftover[]> {
  if (work.length === 0) return [];
  if (!isatty(0) || !isatty(2)) {
    say(`kept ${work.length} that may hold your work (${totalOf(work)}): run this at a terminal, or add --yes`);
    return [];
  }
  const chosen: Leftover[] = [];
  for (const [index, leftover] of work.entries()) {
    const answer = await answerTo(
      `Delete ${leftover.kind} ${shortPath(leftover.name)}, with ${leftover.holds}? [y/N/all] `,
    );
    if (answer === undefined) break;
    if (/^all$/i.test(answer)) return [...chosen, ...work.slice(index)];
    if (isYes(answer)) chosen.push(leftover);
  }
  return chosen;
}

async function choose(leftovers: Leftover[], yes?: boolean): Promise<Leftover[]> {
  const work = leftovers.filter(({ holds }) => holds);
  const agreed = yes ? work : await chooseWork(work);
  return leftovers.filter((leftover) => !leftover.holds || agreed.includes(leftover));
}

const outcome = (removed: Leftover[], all: Leftover[]): string =>
  `Removed ${removed.length} of ${all.length}, and freed ${totalOf(removed)}.`;

interface Flags {
  names?: string[];
  dryRun?: boolean;
  olderThan: number;
  yes?: boolean;
}

/** Exits 1 if one is kept. */
async function pruneNamed(names: string[], { dryRun, yes }: Flags): Promise<number> {
  const checkouts = await findCheckouts(names);
  for (const { name, bytes, holds } of checkouts) {
    const loss = `its ignored files and conversations${holds ? `, and ${holds}` : ""}`;
    await print(`${shortPath(name)} (${shortSize(bytes)}): this drops the checkout, with ${loss}. Commits stay.`);
  }
  if (dryRun) return 0;
  const removed: Leftover[] = [];
  for (const checkout of await choose(checkouts, yes)) {
    if (await checkout.remove()) removed.push(checkout);
    else say(`kept ${shortPath(checkout.name)}, which is in use again`);
  }
  await print(outcome(removed, checkouts));
  return removed.length < checkouts.length ? 1 : 0;
}

export async function prune(flags: Flags): Promise<number> {
  if (flags.names?.length) return pruneNamed(flags.names, flags);
  const leftovers = await findLeftovers(flags.olderThan, say);
  if (leftovers.length === 0) {
    const days = `${flags.olderThan} ${flags.olderThan === 1 ? "day" : "days"}`;
    await print(flags.olderThan === 0 ? "Nothing to remove." : `Nothing has been unused for ${days}.`);
    return 0;
  }
  const rows = leftovers.map(({ kind, name, bytes, lastUsed, holds }) => [
    kind,
    shortSize(bytes),
    shortAge(lastUsed),
    holds ? "yes" : "no",
    shortPath(name),
  ]);
  await print(table([["KIND", "SIZE", "UNUSED", "ASKS", "NAME"], ...rows]));
  if (flags.dryRun) {
    await print(`${totalOf(leftovers)} could be freed.`);
    return 0;
  }
  const { removed, failed } = await removeLeftovers(await choose(leftovers, flags.yes), say);
  await print(outcome(removed, leftovers));
  return failed ? EXIT_POSTERN : 0;
}
