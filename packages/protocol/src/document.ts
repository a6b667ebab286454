import { quote } from "./printable.ts";

/** Why a file is not a JSON document. `unfinished` means that more bytes could still make it one. */
export class DocumentError extends Error {
  readonly unfinished: boolean;

  constructor(message: string, unfinished = false) {
    super(message);
    this.unfinished = unfinished;
  }
}

function encodingOf(bytes: Uint8Array): string {
  const [first, second] = bytes;
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) return "utf-16le";
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return "utf-16be";
  return "utf-8";
}

/** Text as editors and shells save it: UTF-8 or UTF-16, with or without a byte order mark. */
export function decodeText(bytes: Uint8Array): string {
  const encoding = encodingOf(bytes);
  const decoder = new TextDecoder(encoding, { fatal: true });
  let whole = false;
  try {
    const text = decoder.decode(bytes, { stream: true });
    whole = true;
    return text + decoder.decode();
  } catch {
    throw new DocumentError(`is not valid ${encoding.toUpperCase()} text: save it as UTF-8`, whole);
  }
}

function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end !== -1; end = text.indexOf('"', end + 1)) {
    let slashes = 0;
    while (text[end - 1 - slashes] === "\\") slashes++;
    if (slashes % 2 === 0) return end;
  }
  return -1;
}

/** Finds what JSON.parse would hide or choke on: deep nesting, a repeated name, an early end. */
function checkStructure(text: string, maxDepth: number): void {
  const open: Set<string>[] = [];
  let lastString = "";
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') {
      const end = endOfString(text, at);
      if (end === -1) throw new DocumentError("is not valid JSON: it ends inside a string", true);
      lastString = text.slice(at + 1, end);
      at = end;
    } else if (character === "{" || character === "[") {
      if (open.push(new Set()) > maxDepth) throw new DocumentError(`nests deeper than ${maxDepth} levels`);
    } else if (character === "}" || character === "]") {
      open.pop();
    } else if (character === ":" && lastString) {
      if (open.at(-1)?.has(lastString)) throw new DocumentError(`gives ${quote(lastString)} twice: keep one`);
      open.at(-1)?.add(lastString);
      lastString = "";
    }
  }
  if (open.length > 0) throw new DocumentError("is not valid JSON: it ends before its last bracket closes", true);
}

const VALUE = /"[^"\\]*(?:\\.[^"\\]*)*"|true|false|null|-?\d[\d.eE+-]*/g;

const CAUSES: [RegExp, string][] = [
  [/^(\/[/*]|#)/, "remove the comment"],
  [/^,/, "remove the trailing comma"],
  [/^['“”‘’]/, "use straight double quotes"],
  [/^`/, "remove the Markdown fence"],
  [/^[\p{L}-]/u, "put text in double quotes"],
];

/** V8 gives no position for most faults, and quotes the file instead, so the first stray character is looked for. */
function syntaxMessage(text: string, error: Error): string {
  const stray = text.replace(VALUE, ({ length }) => "0".repeat(length)).search(/[^0 \t\r\n{}[\]:,]|,\s*[\]}]/);
  const position = stray === -1 ? Number(/position (\d+)/.exec(error.message)?.[1]) : stray;
  const lines = text.slice(0, position).split("\n");
  const place = Number.isNaN(position) ? "" : ` at line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`;
  const cause = stray === -1 ? undefined : CAUSES.find(([start]) => start.test(text.slice(stray, stray + 2)))?.[1];
  return `is not valid JSON${place}: ${cause ?? "check its quotes, commas and backslashes"}`;
}

/** Reads a JSON file as people write them. An error's message completes a sentence that starts with the file's name. */
export function parseDocument(bytes: Uint8Array, maxDepth = 16): unknown {
  const text = decodeText(bytes);
  if (text.trim() === "") throw new DocumentError("is empty: write a JSON object", true);
  checkStructure(text, maxDepth);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new DocumentError(syntaxMessage(text, error as Error));
  }
}
