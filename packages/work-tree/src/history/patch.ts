import { structuredPatch } from "diff";
import type { Entry } from "../files/entry.ts";
import { type TreePath, textOf } from "../files/tree-path.ts";
import type { Change } from "./change-log.ts";

/** The bytes that a path had. Undefined when they are not kept. */
export type ReadBytes = (path: TreePath, entry: Entry) => Buffer | undefined;

export const MOST_TEXT_BYTES = 4 * 1024 * 1024;
/** Past this many differing lines, a file is shown as rewritten. The search grows with the square of it. */
const MOST_EDITS = 2000;
const CONTEXT = 3;

/** A file's change as a unified diff. None of its text is printable yet. */
export interface Patch {
  /** Hunks' headers and lines. */
  lines: string[];
  added: number;
  removed: number;
  /** Why there are no lines. */
  withheld?: string;
}

const withheld = (reason: string): Patch => ({ lines: [], added: 0, removed: 0, withheld: reason });

type Hunk = ReturnType<typeof structuredPatch>["hunks"][number];

/** The lines that both start and end with are kept from the search, which is slow for each line. */
function hunksOf(before: string, after: string, margin = CONTEXT + 1): Hunk[] | undefined {
  const most = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < most && before[head] === after[head]) head++;
  while (head + tail < most && before[before.length - 1 - tail] === after[after.length - 1 - tail]) tail++;
  const [first, last] = [before.slice(0, head).split("\n"), before.slice(before.length - tail)];
  const skipped = first.slice(0, -margin);
  const start = skipped.reduce((sum, line) => sum + line.length + 1, 0);
  const dropped = Math.max(0, last.length - last.split("\n", margin).join("\n").length - 1);
  const [was, is] = [before, after].map((text) => text.slice(start, text.length - dropped)) as [string, string];
  const hunks = structuredPatch("", "", was, is, "", "", { context: CONTEXT, maxEditLength: MOST_EDITS })?.hunks;
  // Among equal lines a change can slide into the margin, and git refuses a hunk that lacks its context.
  const ending = hunks?.at(-1)?.lines.slice(-CONTEXT) ?? [];
  if (dropped > 0 && ending.some((line) => !line.startsWith(" "))) return hunksOf(before, after, before.length);
  return hunks?.map((hunk) => ({
    ...hunk,
    oldStart: hunk.oldStart + skipped.length,
    newStart: hunk.newStart + skipped.length,
  }));
}

function rewritten(before: string, after: string): Hunk {
  const side = (sign: string, text: string) => {
    const lines = text === "" ? [] : text.replace(/\n$/, "").split("\n");
    const ending = /[^\n]$/.test(text.slice(-1)) ? ["\\ No newline at end of file"] : [];
    return { count: lines.length, lines: [...lines.map((line) => sign + line), ...ending] };
  };
  const [old, fresh] = [side("-", before), side("+", after)];
  return {
    oldStart: 1,
    oldLines: old.count,
    newStart: 1,
    newLines: fresh.count,
    lines: [...old.lines, ...fresh.lines],
  };
}

const range = (start: number, count: number): string => `${count === 0 ? start - 1 : start},${count}`;

export function patchOf(readBytes: ReadBytes, { path, before, after }: Change): Patch {
  const leftOut = before?.leftOut ?? after?.leftOut;
  if (leftOut) return withheld(`not recorded: ${leftOut}`);
  if (before?.id === after?.id) return { lines: [], added: 0, removed: 0 };
  if (Math.max(before?.size ?? 0, after?.size ?? 0) > MOST_TEXT_BYTES) return withheld("too large to show");
  // Compared as bytes, so that a change shows in any encoding.
  const read = (entry: Entry | undefined) => (entry?.id ? readBytes(path, entry)?.toString("latin1") : "");
  const [was, is] = [read(before), read(after)];
  if (was === undefined || is === undefined) return withheld("no copy is kept");
  if (was.includes("\0") || is.includes("\0")) return withheld("binary");
  const hunks = (was && is && hunksOf(was, is)) || (was === is ? [] : [rewritten(was, is)]);
  const lines = hunks.flatMap((hunk) => [
    `@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@`,
    ...hunk.lines.map(textOf),
  ]);
  const count = (sign: string) => lines.filter((line) => line.startsWith(sign)).length;
  return { lines, added: count("+"), removed: count("-") };
}
