import {
  credentialsIn,
  isCredentialsFile,
  isDotenvFile,
  isSecretFile,
  type Slot,
  slotsIn,
  withPlaceholdersAt,
} from "@postern/system";
import { type Content, readAt, WHOLE_BYTES } from "../../files/content.ts";
import { failure } from "../../files/side.ts";
import { nameOf, type TreePath } from "../../files/tree-path.ts";

/** Longer than any secret that is looked for, so that none is missed where two chunks meet. */
const OVERLAP = 8192;
const SOURCE =
  /\.([cm]?[jt]sx?|vue|svelte|astro|s?css|html?|svg|map|snap|mdx?|rst|py|rb|php|go|rs|java|kts?|scala|cs|swift|dart|[ch](pp)?|cc|exs?|lock)$/i;
const TEST_FOLDER = /(^|\/)(tests?|specs?|__\w+__|fixtures?|test-?data|mocks?|examples?)\//i;

/** Gives the secrets in a text that has one character for each byte. With a `mark`, each of them starts with that. */
export type Finder = ((text: string) => string[]) & { mark?: string };

export const isSourceFile = (path: TreePath): boolean => SOURCE.test(path);

/** Whether a sandbox gets a file of this name with placeholders, where others stay out whole. */
export const takesPlaceholders = (path: TreePath): boolean =>
  isDotenvFile(nameOf(path)) || nameOf(path).toLowerCase() === ".npmrc";

export const hasSecretName = (path: TreePath): boolean =>
  takesPlaceholders(path) || isSecretFile(nameOf(path)) || isCredentialsFile(nameOf(path));

export const valuesFinder =
  (values: string[]): Finder =>
  (text) =>
    values.filter((value) => text.includes(value));

/** In bytes that are no text, only what is `known` is looked for. */
export function secretsFinder(path: TreePath, known: string[]): Finder {
  const isCode = isSourceFile(path) || TEST_FOLDER.test(path);
  return (text) => [...valuesFinder(known)(text), ...(text.includes("\0") ? [] : credentialsIn(text, isCode))];
}

function chunkwise(find: Finder): (chunk: Buffer) => string[] {
  let tail = "";
  return (chunk) => {
    // A text for each chunk of a large file would pile up before it is collected.
    const isUnmarked = find.mark !== undefined && !chunk.includes(find.mark);
    const text = tail + chunk.toString("latin1", 0, isUnmarked ? OVERLAP : chunk.length);
    tail = (tail + chunk.subarray(-OVERLAP).toString("latin1")).slice(-OVERLAP);
    // Copied, since a slice would keep its whole chunk in memory.
    return find(text).map((secret) => Buffer.from(secret, "latin1").toString("latin1"));
  };
}

/** Reads all of a file. */
export async function search({ bytes, fd, size }: Content, find: Finder): Promise<string[]> {
  if (bytes || fd === undefined) return find(bytes?.toString("latin1") ?? "");
  const [found, findNext, buffer] = [new Set<string>(), chunkwise(find), Buffer.allocUnsafe(WHOLE_BYTES)];
  for (let position = 0; position < size; position += WHOLE_BYTES) {
    for (const secret of findNext(readAt(fd, buffer.subarray(0, size - position), position))) found.add(secret);
    await new Promise(setImmediate);
  }
  return [...found];
}

/** A large file is read again when it is copied. That fails if it has gained a secret, other than the `allowed`, by then. */
export function checkedAsCopied(content: Content, find: Finder, allowed: string[] = []): Content {
  const findNext = chunkwise(find);
  const check = (chunk: Buffer) => {
    if (findNext(chunk).some((secret) => !allowed.includes(secret))) throw failure("changed");
  };
  return content.bytes ? content : Object.assign(content, { check });
}

/** A dotenv file's text with a placeholder for each slot that is `chosen`. */
export const masked = (text: string, chosen = ({ secret }: Slot) => secret): string =>
  withPlaceholdersAt(text, slotsIn(text).filter(chosen));
