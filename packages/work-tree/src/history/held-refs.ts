import { rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { debugFailure, messageOf, printable } from "@postern/protocol";
import { makeOwnFolder, readStoredIfWhole, shareOwner, writeStored } from "@postern/system";
import * as z from "zod/mini";
import { type Keep, keptName, updateRefs } from "../git/sync/host-refs.ts";
import { isId, type RefChange, targetOf } from "../git/sync/ref-plan.ts";
import { digest, entriesOf } from "../git/trusted-files.ts";
import { gitOn } from "./git-history.ts";
import type { Records } from "./records.ts";
import { placeOf, shown, some } from "./wording.ts";

const optional = z.optional(z.string());

/**
 * What one copy or checkout has done to a repository, and the user has not applied. Its sandboxes see the user's refs
 * and index with these changes laid over them.
 */
const HeldRefs = z.object({
  gitDir: z.string(),
  /** The top of the repository's work tree. */
  top: z.string(),
  /** The user's HEAD when it was held. Absent for a checkout, whose HEAD and index are its own. */
  head: optional,
  moves: z.array(z.object({ ref: z.string(), before: optional, after: optional, reason: z.string() })),
  index: z.array(z.tuple([z.string(), z.string(), z.string()])),
  /** A tree of the blobs that `index` names, which keeps them from git's garbage collection. */
  staged: optional,
  /** It is held by `--review`, and so is all that is built on it. */
  review: z.optional(z.boolean()),
  /** The records of the runs that made it, the latest last. */
  runs: z.array(z.string()),
});
export type HeldRefs = z.infer<typeof HeldRefs>;
export type HeldMove = HeldRefs["moves"][number];

/** With the file that it is stored in. */
export type StoredHeld = HeldRefs & { file: string };

const FORMAT = { what: "the list of held refs", version: 1, schema: HeldRefs };

export const readHeld = (file: string): HeldRefs | undefined => readStoredIfWhole(FORMAT, file);

function allIn(folder: string): StoredHeld[] {
  return entriesOf(folder).flatMap(({ name }) => {
    const held = name.endsWith(".json") && readHeld(join(folder, name));
    return held ? { ...held, file: join(folder, name) } : [];
  });
}

/** All that is held for a work tree, or what one run has a part in. */
export const heldRefsOf = (records: Records, run?: string): StoredHeld[] =>
  allIn(records.heldFolder).filter(({ runs }) => run === undefined || runs.includes(run));

/** The file that lists what a copy in `folder`, or the checkout of `branch`, has held for one repository. */
export const heldFileOf = (
  records: Records,
  { folder, branch }: { folder?: string; branch?: string },
  gitDir: string,
) => join(records.heldFolder, `${digest(JSON.stringify([folder, branch, gitDir]))}.json`);

export const heldOnBranch = (records: Records, branch: string): StoredHeld[] =>
  heldRefsOf(records).filter(({ file, gitDir }) => file === heldFileOf(records, { branch }, gitDir));

/** The commits of held moves that can wait no longer. */
export const overtaken = (moves: RefChange[]): Keep[] =>
  moves.flatMap(({ ref, after }) => (isId(after) ? { kind: "diverged", name: ref, id: after } : []));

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

/** Stores what is held now. Its objects have their refs under refs/postern/ for as long as it is. */
export async function saveHeld(file: string, held: HeldRefs): Promise<void> {
  const [before, pins] = [pinsOf(readHeld(file)), pinsOf(held)];
  const added = [...pins].map(([name, id]) => `update ${name} ${id}`);
  if (added.length > 0) await updateRefs(gitOn(held.gitDir), added);
  if (held.moves.length + held.index.length === 0) rmSync(file, { force: true });
  else write(file, held);
  const unused = [...before.keys()].flatMap((name) => (pins.has(name) ? [] : `delete ${name}`));
  try {
    await updateRefs(gitOn(held.gitDir), unused);
  } catch (error) {
    // What is held can still be dropped when the repository has gone.
    debugFailure("removing the refs of what was held")(error);
  }
}

type Place = Pick<HeldRefs, "gitDir" | "top">;

const nothingHeld = ({ gitDir, top }: Place): HeldRefs => ({ gitDir, top, moves: [], index: [], runs: [] });

/** The copy's sandboxes then follow the user's refs again. */
export const releaseHeld = (held: StoredHeld): Promise<void> => saveHeld(held.file, nothingHeld(held));

const earlierFolder = (records: Records, run: string): string => `${records.folderOf(run)}.held`;

/** Keeps what was held before a run added to it, for `undo`. */
export function noteEarlierHeld(records: Records, run: string, file: string, place: Place): void {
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
      await updateRefs(gitOn(own.gitDir), kept);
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
