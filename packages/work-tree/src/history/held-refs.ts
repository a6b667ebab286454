import { existsSync, readdirSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { debugFailure, messageOf, printable } from "@postern/protocol";
import { readStoredIfWhole, type StoredFormat, writeStored } from "@postern/system";
import * as z from "zod/mini";
import { keptName } from "../git/sync/host-refs.ts";
import { isId, targetOf } from "../git/sync/ref-plan.ts";
import { digest } from "../git/trusted-files.ts";
import { gitOn, type History, historyOf, type RefChange } from "./git-history.ts";
import { makeOwnFolder, shareOwner } from "./ownership.ts";
import type { Records } from "./records.ts";
import { placeOf, shown, some } from "./wording.ts";

export type HeldMove = RefChange & { reason: string };

/**
 * What one copy or checkout has done to a repository, and the user has not applied. Its sandboxes see the user's refs
 * and index with these changes laid over them.
 */
export interface HeldRefs {
  gitDir: string;
  /** The top of the repository's work tree. */
  top: string;
  /** The user's HEAD when it was held. Absent for a checkout, whose HEAD and index are its own. */
  head?: string | undefined;
  moves: HeldMove[];
  index: History["index"];
  /** A tree of the blobs that `index` names, which keeps them from git's garbage collection. */
  staged?: string | undefined;
  /** It is held by `--review`, and so is all that is built on it. */
  review?: boolean | undefined;
  /** The records of the runs that made it, the latest last. */
  runs: string[];
}

/** With the file that it is stored in. */
export type StoredHeld = HeldRefs & { file: string };

const FORMAT: StoredFormat<HeldRefs> = {
  what: "the list of held refs",
  version: 1,
  schema: z.object({
    gitDir: z.string(),
    top: z.string(),
    head: z.optional(z.string()),
    moves: z.array(z.custom<HeldMove>()),
    index: z.array(z.tuple([z.string(), z.string(), z.string()])),
    staged: z.optional(z.string()),
    review: z.optional(z.boolean()),
    runs: z.array(z.string()),
  }),
};

export const readHeld = (file: string): HeldRefs | undefined => readStoredIfWhole(FORMAT, file);

const isEmptyHeld = ({ moves, index }: HeldRefs): boolean => moves.length + index.length === 0;

function allIn(folder: string): StoredHeld[] {
  const files = (existsSync(folder) ? readdirSync(folder) : []).filter((name) => name.endsWith(".json"));
  return files.flatMap((name) => {
    const held = readHeld(join(folder, name));
    return held ? { ...held, file: join(folder, name) } : [];
  });
}

/** All that is held for a work tree, or what one run has a part in. */
export const heldRefsOf = (records: Records, run?: string): StoredHeld[] =>
  allIn(records.heldFolder).filter(({ runs }) => run === undefined || runs.includes(run));

/** The file that lists what a copy in `folder`, or the checkout of `branch`, has held for one repository. */
export const heldFileOf = (records: Records, folder: string | undefined, branch: string | undefined, gitDir: string) =>
  join(records.heldFolder, `${digest(JSON.stringify([folder, branch, gitDir]))}.json`);

export const heldOnBranch = (records: Records, branch: string): StoredHeld[] =>
  heldRefsOf(records).filter(({ file, gitDir }) => file === heldFileOf(records, undefined, branch, gitDir));

export const heldHistory = ({ gitDir, head, moves, index }: HeldRefs): History => historyOf(gitDir, head, moves, index);

export const pinOf = ({ ref, after }: RefChange): string | undefined =>
  isId(after) ? keptName({ kind: "held", name: ref, id: after }) : undefined;

export const stagedRef = (tree: string): string => `refs/postern/staged/${tree.slice(0, 10)}`;

function pinsOf({ moves, staged }: Pick<HeldRefs, "moves" | "staged"> = { moves: [] }): Map<string, string> {
  const pins = moves.flatMap((move): [string, string][] => {
    const pin = pinOf(move);
    return pin ? [[pin, move.after as string]] : [];
  });
  return new Map(staged ? [...pins, [stagedRef(staged), staged]] : pins);
}

function write(file: string, { file: _, ...held }: HeldRefs & { file?: string }): void {
  makeOwnFolder(dirname(file));
  writeStored(FORMAT, file, held);
  shareOwner(file);
}

async function updateRefs(gitDir: string, lines: string[]): Promise<void> {
  if (lines.length > 0) await gitOn(gitDir).text(["update-ref", "--stdin"], { input: `${lines.join("\n")}\n` });
}

/** Stores what is held now. Its objects have their refs under refs/postern/ for as long as it is. */
export async function saveHeld(file: string, held: HeldRefs): Promise<void> {
  const [before, pins] = [pinsOf(readHeld(file)), pinsOf(held)];
  await updateRefs(
    held.gitDir,
    [...pins].map(([name, id]) => `update ${name} ${id}`),
  );
  if (isEmptyHeld(held)) rmSync(file, { force: true });
  else write(file, held);
  const unused = [...before.keys()].flatMap((name) => (pins.has(name) ? [] : `delete ${name}`));
  await updateRefs(held.gitDir, unused).catch(debugFailure("removing the refs of what was held"));
}

const nothingHeld = ({ gitDir, top }: Pick<HeldRefs, "gitDir" | "top">): HeldRefs => ({
  gitDir,
  top,
  moves: [],
  index: [],
  runs: [],
});

/** The copy's sandboxes then follow the user's refs again. */
export const releaseHeld = (held: StoredHeld): Promise<void> => saveHeld(held.file, nothingHeld(held));

/** Keeps the tips that applying has taken off their refs. A deleted branch's reflog goes with it, and `undo` needs them. */
export async function keepReplaced({ gitDir, moves }: HeldRefs): Promise<void> {
  const lines: string[] = [];
  for (const { ref, before, after } of moves) {
    if (!isId(before)) continue;
    const input = `${before}\n${isId(after) ? `^${after}\n` : ""}`;
    const isLost = ref.startsWith("refs/tags/") || (await gitOn(gitDir).text(["rev-list", "-1", "--stdin"], { input }));
    if (isLost) lines.push(`update ${keptName({ kind: "replaced", name: ref, id: before })} ${before}`);
  }
  await updateRefs(gitDir, lines);
}

const earlierFolder = (records: Records, run: string): string => `${records.folderOf(run)}.held`;

/** Keeps what was held before a run added to it, for `undo`. */
export function noteEarlierHeld(
  records: Records,
  run: string,
  file: string,
  place: Pick<HeldRefs, "gitDir" | "top">,
): void {
  write(join(earlierFolder(records, run), basename(file)), readHeld(file) ?? nothingHeld(place));
}

/** Puts back what was held before a run, or with `redo` after it. Returns the names of the run's, and any refusals. */
export async function undoHeldRefs(records: Records, run: string, redo: boolean) {
  const result = { names: [] as string[], refusals: [] as string[] };
  for (const other of allIn(earlierFolder(records, run))) {
    const file = join(records.heldFolder, basename(other.file));
    const now = readHeld(file) ?? nothingHeld(other);
    const [own, rest] = redo ? [other, now] : [now, other];
    if (!own.runs.includes(run)) continue;
    const leave = (reason: string) => result.refusals.push(`left ${some(heldNames(own))} alone: ${reason}`);
    if (`${own.runs}` !== `${[...rest.runs, run]}`) {
      leave("a later run has changed what is held");
      continue;
    }
    try {
      const kept = [...pinsOf(own)].map(
        ([name, id]) => `update ${name.replace("/postern/", `/postern/undone/${run}/`)} ${id}`,
      );
      await updateRefs(own.gitDir, kept);
      await saveHeld(file, other);
      write(other.file, now);
      result.names.push(...heldNames(own));
    } catch (error) {
      leave(printable(messageOf(error)));
    }
  }
  return result;
}

export function nameOfHeld({ ref, after }: RefChange): string {
  const branch = targetOf(after);
  if (ref === "HEAD") return branch ? `the switch to ${placeOf(branch)}` : "a detached HEAD";
  return `${after ? "" : "the deletion of "}the ${ref.startsWith("refs/tags/") ? "tag" : "branch"} ${placeOf(ref)}`;
}

export const stagedName = (index: HeldRefs["index"]): string =>
  `what is staged of ${some(index.map(([path]) => shown(path)))}`;

/** For a line of prose. The index goes without saying where a ref is held. */
export const heldNames = ({ moves, index }: HeldRefs): string[] =>
  moves.length > 0 || index.length === 0 ? moves.map(nameOfHeld) : [stagedName(index)];

/** A printable line for each held ref, and one for the index. */
export function heldLines({ moves, index }: HeldRefs): string[] {
  const lines = moves.map((move) => {
    const pin = pinOf(move);
    return `${nameOfHeld(move)} is held${pin ? ` at ${printable(pin)}` : ""}, since ${move.reason}`;
  });
  return index.length > 0 ? [...lines, `${stagedName(index)} is held`] : lines;
}
