import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import { tolerate } from "@postern/protocol";
import { GONE } from "@postern/system";
import { READ_FLAGS } from "./contents.ts";

/** Git's test for a binary file: a NUL byte this near the start. */
const SNIFFED_BYTES = 8000;
/** A longer line is searched in overlapping pieces. */
const MAX_LINE = 4 * 1024 * 1024;
const OVERLAP = 64 * 1024;
const SHOWN = 500;

interface Match {
  /** Counted from 1. */
  line: number;
  text: string;
}

/** The text of a larger one would get pages of its own from V8, which is slower. */
const scratch = Buffer.allocUnsafe(64 * 1024);

/** A long line is shown around its match. */
function excerpt(line: string, at: number): string {
  if (line.length <= SHOWN) return line;
  const from = Math.max(0, at - SHOWN / 5);
  const part = line.slice(from, from + SHOWN).replace(/^\p{Surrogate}|\p{Surrogate}$/gu, "");
  return `${from > 0 ? "…" : ""}${part}${from + SHOWN < line.length ? "…" : ""}`;
}

/** A file's text in blocks of whole lines. Only the last, and a piece of an overlong line, end in no newline. */
function* blocksOf(fd: number): Generator<string> {
  const decoder = new StringDecoder();
  let rest = "";
  for (let first = true, length = readSync(fd, scratch); length > 0; first = false, length = readSync(fd, scratch)) {
    if (first && scratch.subarray(0, Math.min(length, SNIFFED_BYTES)).includes(0)) return;
    const text = decoder.write(scratch.subarray(0, length));
    const from = first && text.startsWith("\ufeff") ? 1 : 0;
    const end = text.lastIndexOf("\n") + 1;
    if (end > 0) yield rest + text.slice(from, end);
    rest = end > 0 ? text.slice(end) : rest + text.slice(from);
    if (rest.length > MAX_LINE) {
      yield rest;
      rest = rest.slice(-OVERLAP);
    }
  }
  yield rest + decoder.end();
}

function newlinesIn(text: string): number {
  let count = 0;
  for (let at = text.indexOf("\n"); at !== -1; at = text.indexOf("\n", at + 1)) count++;
  return count;
}

/**
 * Plain words of which every match holds one, so that lines with none need no look. The pattern itself could take for
 * ever over a block, since `[^x]*` runs on through its lines. Undefined when there are no such words.
 */
function wordsIn({ source, flags }: RegExp): RegExp | undefined {
  // An escape such as \x41 or \p{L} goes on in what looks like a word.
  if (/\\[\dckpux]/i.test(source)) return undefined;
  // An escaped mark stays in its word, as a NUL until the words are cut apart.
  let plain = source.replace(/(\\[!-/:-@[-^{-~])|\\.|\[(?:\\.|[^\]\\])*\]/gsu, (_, mark) => (mark ? "\0" : "."));
  while (plain.includes("(")) plain = plain.replace(/\([^()]*\)/g, ".");
  const branches = plain.split("|").map((branch) => branch.replace(/.?(?:[?*]|\{[\d,]*\})/gsu, "."));
  const words = branches.map((branch) => branch.split(/[.^$+{}\]]/).sort((a, b) => b.length - a.length)[0]);
  return words.every(Boolean) ? new RegExp(words.join("|").replaceAll("\0", "."), `g${flags}`) : undefined;
}

function* matchesIn(fd: number, pattern: RegExp, words: RegExp | undefined): Generator<Match> {
  // Lines are counted only on the way to a match or to the next block, so most files' never are.
  let [line, uncounted, last] = [1, "", 0];
  for (const block of blocksOf(fd)) {
    if (!block) return;
    line += newlinesIn(uncounted);
    let counted = 0;
    for (let start = 0, end = 0; start < block.length; start = end + 1) {
      if (words) {
        words.lastIndex = start;
        if (!words.test(block)) break;
        start = block.lastIndexOf("\n", words.lastIndex - 1) + 1;
      }
      end = block.indexOf("\n", start);
      if (end === -1) end = block.length;
      const text = block.slice(start, block.startsWith("\r\n", end - 1) ? end - 1 : end);
      const at = text.search(pattern);
      if (at === -1) continue;
      line += newlinesIn(block.slice(counted, start));
      counted = start;
      if (line !== last) yield { line, text: excerpt(text, at) };
      last = line;
    }
    uncounted = block.slice(counted);
  }
}

/**
 * Makes a search for the lines of a file that match. A binary file, a link and what has gone have none. It throws for a
 * file that cannot be read.
 */
export function lineSearch(pattern: RegExp): (place: string) => Generator<Match> {
  const words = wordsIn(pattern);
  return function* (place) {
    let fd: number;
    try {
      fd = openSync(place, READ_FLAGS);
    } catch (error) {
      return tolerate(...GONE)(error);
    }
    try {
      if (fstatSync(fd).isFile()) yield* matchesIn(fd, pattern, words);
    } finally {
      closeSync(fd);
    }
  };
}
