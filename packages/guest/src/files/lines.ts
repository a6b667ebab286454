import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import { READ_FLAGS } from "./contents.ts";
import { isGone } from "./failures.ts";

/** Git's test for a binary file: a NUL byte this near the start. */
const SNIFFED_BYTES = 8000;
/** A longer line is searched in overlapping pieces. */
const MAX_LINE = 4 * 1024 * 1024;
const OVERLAP = 64 * 1024;
const SHOWN = 500;

const scratch = Buffer.allocUnsafe(256 * 1024);

/** A long line is shown around its match. */
function excerpt(line: string, at: number): string {
  if (line.length <= SHOWN) return line;
  const from = Math.max(0, at - SHOWN / 5);
  const part = line.slice(from, from + SHOWN).replace(/^\p{Surrogate}|\p{Surrogate}$/gu, "");
  return `${from > 0 ? "…" : ""}${part}${from + SHOWN < line.length ? "…" : ""}`;
}

function* linesOf(fd: number): Generator<[number, string]> {
  const decoder = new StringDecoder();
  let number = 1;
  let rest = "";
  for (let first = true, length = readSync(fd, scratch); length > 0; first = false, length = readSync(fd, scratch)) {
    if (first && scratch.subarray(0, Math.min(length, SNIFFED_BYTES)).includes(0)) return;
    const lines = decoder.write(scratch.subarray(0, length)).split("\n");
    lines[0] = first ? (lines[0] ?? "").replace(/^\ufeff/, "") : rest + lines[0];
    rest = lines.pop() ?? "";
    for (const line of lines) yield [number++, line.endsWith("\r") ? line.slice(0, -1) : line];
    if (rest.length > MAX_LINE) {
      yield [number, rest];
      rest = rest.slice(-OVERLAP);
    }
  }
  rest += decoder.end();
  if (rest) yield [number, rest];
}

/** The lines that match, counted from 1. A binary file, a link and what has gone have none. Throws when it cannot be read. */
export function* matchingLines(place: string, pattern: RegExp): Generator<{ line: number; text: string }> {
  let fd: number;
  try {
    fd = openSync(place, READ_FLAGS);
  } catch (error) {
    if (isGone(error)) return;
    throw error;
  }
  try {
    if (!fstatSync(fd).isFile()) return;
    let last = 0;
    for (const [line, text] of linesOf(fd)) {
      const at = line === last ? -1 : text.search(pattern);
      if (at === -1) continue;
      last = line;
      yield { line, text: excerpt(text, at) };
    }
  } finally {
    closeSync(fd);
  }
}
