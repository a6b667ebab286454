import { homedir } from "node:os";
import { resolve } from "node:path";
import { getNodeValue, type JSONVisitor, type Node, type ParseOptions, parseTree, visit } from "jsonc-parser";
import { quote } from "./printable.ts";

/** Why a file is not a JSON document. `unfinished` means that more bytes could still make it one. */
export class DocumentError extends Error {
  readonly unfinished: boolean;

  constructor(message: string, unfinished = false) {
    super(message);
    this.unfinished = unfinished;
  }
}

const MAX_DEPTH = 16;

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

const CAUSES: [RegExp, string][] = [
  [/^(\/[/*]|#)/, "remove the comment"],
  [/^['“”‘’]/, "use straight double quotes"],
  [/^`/, "remove the Markdown fence"],
  [/^[\p{L}-]/u, "put text in double quotes"],
];

/** Throws at the first fault, also those that JSON.parse would hide or choke on: a repeated name, deep nesting. */
function checkSyntax(text: string, maxDepth: number, dialect: ParseOptions): void {
  if (text.trim() === "") throw new DocumentError("is empty: write a JSON object", true);
  const open: Set<string>[] = [];
  const begin = () => {
    if (open.push(new Set()) > maxDepth) throw new DocumentError(`nests deeper than ${maxDepth} levels`);
  };
  // The parser also reports an end where the text stops short.
  const end = (offset: number) => offset < text.length && open.pop();
  let comma = { end: 0, line: 0, column: 0 };
  const visitor: JSONVisitor = {
    onObjectBegin: begin,
    onArrayBegin: begin,
    onObjectEnd: end,
    onArrayEnd: end,
    onObjectProperty(name) {
      if (open.at(-1)?.has(name)) throw new DocumentError(`gives ${quote(name)} twice: keep one`);
      open.at(-1)?.add(name);
    },
    onSeparator(character, offset, _, line, column) {
      if (character === ",") comma = { end: offset + 1, line, column };
    },
    onError(_, offset, length, line, column) {
      const token = text.slice(offset, offset + length);
      if (open.length > 0 && offset + length === text.length && !/^[\]}]$/.test(token)) {
        throw new DocumentError("is not valid JSON: it ends before its last bracket closes", true);
      }
      const trailing = comma.end > 0 && /^\s*[\]}]$/.test(text.slice(comma.end, offset + 1));
      const place = trailing ? comma : { line, column };
      const cause = trailing ? "remove the trailing comma" : CAUSES.find(([start]) => start.test(token))?.[1];
      const wayOut = cause ?? "check its quotes, commas and backslashes";
      throw new DocumentError(`is not valid JSON at line ${place.line + 1}, column ${place.column + 1}: ${wayOut}`);
    },
  };
  visit(text, visitor, dialect);
}

/** As JSON.stringify writes it, so with no name twice, and with too few brackets to nest too deep. */
function isPlain(text: string, maxDepth: number): boolean {
  if (text.split(/[[{]/, maxDepth + 2).length > maxDepth + 1) return false;
  try {
    return JSON.stringify(JSON.parse(text)) === text.trimEnd();
  } catch (error) {
    if (error instanceof SyntaxError) return false;
    throw error;
  }
}

/** Reads a JSON file as people write them. An error's message completes a sentence that starts with the file's name. */
export function parseDocument(bytes: Uint8Array, maxDepth = MAX_DEPTH): unknown {
  const text = decodeText(bytes);
  if (!isPlain(text, maxDepth)) checkSyntax(text, maxDepth, { disallowComments: true });
  return JSON.parse(text);
}

/** The same for a file of settings, which may also have comments and trailing commas. */
export function parseConfig(bytes: Uint8Array): unknown {
  const text = decodeText(bytes);
  const dialect = { allowTrailingComma: true };
  checkSyntax(text, MAX_DEPTH, dialect);
  // The tree's objects have no prototype, so a name such as __proto__ is kept. Their copies are ordinary ones.
  return structuredClone(getNodeValue(parseTree(text, [], dialect) as Node));
}

/** A path as a user writes one where no shell expands it: from `base`, or with `~` for their home. */
export const userPath = (path: string, base = "."): string => resolve(base, path.replace(/^~(?=\/|$)/, homedir));
