import { isUtf8 } from "node:buffer";
import { quote } from "@postern/protocol";
import { errorFor } from "./errors.ts";

/** The most bytes that follow the first of a character. */
export const MOST_CONTINUATIONS = 3;
const SAMPLE_BYTES = 4096;
const TAB = 0x09;

const isContinuation = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80;

/** The first place from `at` on that is not inside a character. */
export function nextCharacter(bytes: Uint8Array, at: number): number {
  let next = at;
  while (next < at + MOST_CONTINUATIONS && isContinuation(bytes[next])) next++;
  return next;
}

/** The last place up to `at` that is not inside a character. */
export function characterStart(bytes: Uint8Array, at: number): number {
  let start = at;
  while (start > Math.max(0, at - MOST_CONTINUATIONS) && isContinuation(bytes[start])) start--;
  return start;
}

/** With no byte order mark such text is often valid UTF-8, but most of its even or its odd bytes are NUL or near it. */
function isWideText(bytes: Buffer): boolean {
  if (["fffe", "feff"].includes(bytes.toString("hex", 0, 2))) return true;
  const sample = bytes.subarray(0, SAMPLE_BYTES);
  const lowBytes = (parity: number) => sample.filter((byte, at) => at % 2 === parity && byte < TAB).length;
  return sample.length >= 4 && Math.max(lowBytes(0), lowBytes(1)) > (3 / 8) * sample.length;
}

/** Whether bytes are neither UTF-16 text nor any other: they have a NUL, but not in every character. */
export const isBinary = (bytes: Buffer): boolean =>
  bytes.includes(0) && (!isWideText(bytes) || bytes.includes(Buffer.alloc(8)));

/** Throws `not_utf8`, ending in `wayOut`, where decoding would give garbage. */
export function fileText(bytes: Buffer, path: string, wayOut: string): string {
  const wide = isWideText(bytes);
  if (!wide && isUtf8(bytes)) return bytes.toString();
  const kind = isBinary(bytes) ? "binary" : wide ? "UTF-16 or UTF-32" : "in another encoding, such as Latin-1";
  throw errorFor("not_utf8", `${quote(path)} is not UTF-8 text (it seems to be ${kind}): ${wayOut}`);
}
