import { printable } from "@postern/protocol";
import { withPlaceholders } from "../copies/secrets/users-values.ts";
import type { Entry } from "../files/entry.ts";
import type { Change } from "./change-log.ts";
import { heldLines } from "./held-refs.ts";
import type { Outcome } from "./outcome.ts";
import { patchOf, type ReadBytes } from "./patch.ts";
import { isRunByHost } from "./run-by-host.ts";
import {
  apartFromInstalls,
  counted,
  historyLines,
  isFolderOnly,
  nameOf,
  shown,
  statusOf,
  worthListing,
} from "./wording.ts";

/** One printable line, and what to colour it as. */
export interface DiffLine {
  kind: "heading" | "hunk" | "added" | "removed" | "plain";
  text: string;
}

const TYPE_BITS = { file: 0o100000, link: 0o120000, folder: 0o040000 };
const KINDS: Record<string, DiffLine["kind"]> = { "@": "hunk", "+": "added", "-": "removed" };
const WIDEST_NAME = 60;

const modeOf = ({ kind, mode }: Entry): string =>
  (TYPE_BITS[kind] | (kind === "link" ? 0 : mode)).toString(8).padStart(6, "0");

/** Tabs stay, and so does the carriage return that ends a line, which can hide nothing there. */
function printableLine(line: string): string {
  const ending = line.endsWith("\r") ? "\r" : "";
  return (
    line
      .slice(0, line.length - ending.length)
      .split("\t")
      .map(printable)
      .join("\t") + ending
  );
}

function modeLines({ before, after }: Change): string[] {
  if (!before || !after)
    return [after ? `new file mode ${modeOf(after)}` : `deleted file mode ${modeOf(before as Entry)}`];
  return before.mode === after.mode ? [] : [`old mode ${modeOf(before)}`, `new mode ${modeOf(after)}`];
}

const modeChange = (before: Entry, after: Entry): string =>
  `mode ${before.mode.toString(8)} to ${after.mode.toString(8)}`;

function folderNote({ before, after }: Change): string {
  const leftOut = before?.leftOut ?? after?.leftOut;
  if (leftOut) return `not recorded: ${leftOut}`;
  return before && after ? modeChange(before, after) : "folder";
}

function* fileDiff(read: ReadBytes, change: Change): Generator<DiffLine> {
  const { path, before, after } = change;
  if (isFolderOnly(change)) {
    yield { kind: "heading", text: `# ${statusOf(change)} ${nameOf(change)} (${folderNote(change)})` };
  } else if (before && after && before.kind !== after.kind) {
    yield* fileDiff(read, { path, before });
    yield* fileDiff(read, { path, after });
  } else {
    const { lines, withheld } = patchOf(read, change);
    const name = shown(path);
    // A tab tells a patch's reader where a name with spaces ends.
    const label = (side: string, entry: unknown) =>
      entry ? `${side}/${name}${name.includes(" ") ? "\t" : ""}` : "/dev/null";
    const labels = lines.length > 0 ? [`--- ${label("a", before)}`, `+++ ${label("b", after)}`] : [];
    for (const text of [`diff --git a/${name} b/${name}`, ...modeLines(change), ...labels])
      yield { kind: "heading", text };
    if (withheld) yield { kind: "plain", text: `# contents differ (${withheld})` };
    for (const line of lines) yield { kind: KINDS[line[0] ?? ""] ?? "plain", text: printableLine(line) };
  }
}

/** The changes to list one by one, and a line for each install that stands for the rest. */
function listing({ changes, waiting, chosen }: Outcome): { listed: Change[]; installs: string[] } {
  const parts = [changes, waiting].map((all) => (chosen ? { changes: all, installs: [] } : apartFromInstalls(all)));
  const installs = parts.flatMap(({ installs }, at) =>
    installs.map((install) => `${at ? "held" : "changed"} ${install}: name the folder to see them`),
  );
  return { listed: parts.flatMap(({ changes }) => worthListing(changes)), installs };
}

const waitingNote = ({ waits }: Change): string[] =>
  waits ? [`${waits.state === "held" ? "held" : "kept aside"}, since ${printable(waits.reason)}`] : [];

/** The user's side of a waiting change is read as the sandbox had it, so that the patch has its edit and no secret. */
function readerFor({ read }: Outcome, { before, waits }: Change): ReadBytes {
  return (path, entry) => {
    const bytes = read(path, entry);
    return bytes && waits && entry === before ? withPlaceholders(path, bytes) : bytes;
  };
}

/** The changes in git's patch format. */
export function* diffLines(outcome: Outcome): Generator<DiffLine> {
  const { listed, installs } = listing(outcome);
  for (const change of listed) {
    for (const note of waitingNote(change)) yield { kind: "heading", text: `# ${nameOf(change)} is ${note}` };
    yield* fileDiff(readerFor(outcome, change), change);
  }
  for (const note of [...installs, ...outcome.heldRefs.flatMap(heldLines)])
    yield { kind: "heading", text: `# ${note}` };
}

/** A line for each change, then the totals and the commits. */
export function* statLines(outcome: Outcome): Generator<DiffLine> {
  const { read, histories } = outcome;
  const { listed, installs } = listing(outcome);
  const width = listed.reduce((most, change) => Math.max(most, Math.min(WIDEST_NAME, nameOf(change).length)), 0);
  const total = { added: 0, removed: 0 };
  for (const change of listed) {
    const { before, after } = change;
    const { added, removed, withheld } = patchOf(readerFor(outcome, change), change);
    total.added += added;
    total.removed += removed;
    const notes = [isFolderOnly(change) ? folderNote(change) : (withheld ?? `+${added} -${removed}`)];
    if (before && after && before.kind !== after.kind) notes.push(`${before.kind} to ${after.kind}`);
    else if (after?.kind === "link") notes.push("link");
    else if (before?.kind === "file" && after && before.mode !== after.mode) notes.push(modeChange(before, after));
    if (isRunByHost(read, change)) notes.push("your machine may run it");
    yield {
      kind: "plain",
      text: `${statusOf(change).padEnd(7)}  ${nameOf(change).padEnd(width)}  ${[...notes, ...waitingNote(change)].join(", ")}`,
    };
  }
  const totals = listed.length > 0 ? [`${counted(listed.length, "path")}, +${total.added} -${total.removed}`] : [];
  const refs = [...histories.flatMap(historyLines), ...outcome.heldRefs.flatMap(heldLines)];
  for (const text of [...installs, ...totals, ...refs]) yield { kind: "heading", text };
}
