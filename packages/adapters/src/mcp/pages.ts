import { characterStart, type Files, fileText, isBinary, nextCharacter } from "@postern/client";
import { PosternError } from "@postern/protocol";
import { CONTENT_BYTES } from "./tools.ts";

export interface Page {
  text: string;
  binary?: boolean | undefined;
  /** Where to read on, when the page could not hold all that was asked for. */
  nextOffset?: number | undefined;
  /** The same for a range of lines, unless the page ends inside a line. */
  nextLine?: number | undefined;
}

const NEWLINE = 0x0a;
const NOT_TEXT = "use run to convert it with `iconv -f ENCODING -t UTF-8`, or to see its bytes with `od` or `base64`";

/** Cut between characters. The text is otherwise exact, so that it can be used in an edit. */
function page(path: string, bytes: Buffer, offset: number): Page {
  if (isBinary(bytes)) return { text: "", binary: true };
  const end = characterStart(bytes, Math.min(CONTENT_BYTES, bytes.length));
  const text = fileText(bytes.subarray(offset && nextCharacter(bytes, 0), end), path, NOT_TEXT);
  return { text, nextOffset: end < bytes.length ? offset + end : undefined };
}

export async function pageAt(files: Files, path: string, offset: number, signal: AbortSignal): Promise<Page> {
  const bytes = await files.read(path, { offset, length: CONTENT_BYTES + 1, encoding: "bytes", signal });
  return page(path, Buffer.from(bytes), offset);
}

/** Lines count from 1, and both ends are included. The file is read only as far as the page reaches. */
export async function pageOfLines(
  path: string,
  chunks: AsyncIterable<Uint8Array>,
  first: number,
  last: number,
): Promise<Page> {
  if (last < first) throw new PosternError("invalid_request", `endLine (${last}) is before startLine (${first})`);
  const kept: Uint8Array[] = [];
  let [line, skipped, keptBytes] = [1, 0, 0];
  const wantsMore = () => line <= last && keptBytes <= CONTENT_BYTES;
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length && wantsMore(); ) {
      const end = chunk.indexOf(NEWLINE, at) + 1 || chunk.length;
      if (line < first) skipped += end - at;
      else {
        kept.push(chunk.subarray(at, end));
        keptBytes += end - at;
      }
      if (chunk[end - 1] === NEWLINE) line++;
      at = end;
    }
    if (!wantsMore()) break;
  }
  if (keptBytes === 0 && first > 1) {
    throw new PosternError("invalid_request", `startLine (${first}) is past the end of the file: read from earlier`);
  }
  const full = page(path, Buffer.concat(kept), skipped);
  const wholeLines = full.text.slice(0, full.text.lastIndexOf("\n") + 1);
  if (full.nextOffset === undefined || wholeLines === "") return full;
  return { text: wholeLines, nextLine: first + wholeLines.split("\n").length - 1 };
}

/** As many whole rows as fit into a structured result, and how many did not. */
export function rowsThatFit<T>(all: T[]): { rows: T[]; leftOut: number } {
  let room = CONTENT_BYTES;
  const rows = all.filter((row) => {
    room -= Buffer.byteLength(JSON.stringify(row)) + 1;
    return room >= 0;
  });
  return { rows, leftOut: all.length - rows.length };
}

export const leftOutNote = (count: number): string | false => count > 0 && `[${count} more left out: ask for less]`;
