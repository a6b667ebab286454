import { type Dirent, lstatSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";
import { codeOf, PosternError, quote } from "@postern/protocol";
import picomatch from "picomatch";
import { isGlob, isWithin, realPath } from "./paths.ts";

/** Each match is a mount. */
const MOST_MATCHES = 500;
const MOST_NAMES = 500_000;
const MOST_FOLDER_BYTES = 32 * 1024 * 1024;
const NOT_SEARCHED = /^(\.git|node_modules)$/i;

const refusal = (glob: string, fault: string) => new PosternError("denied", `hide: ${quote(glob)} ${fault}`);

/** Tests one name against one part of a glob. Parentheses are part of a name, as in app/(shop). */
const matcher = (part: string) =>
  picomatch(part.replace(/[()|]/g, "\\$&"), { dot: true, nocase: true, nonegate: true, noextglob: true });

function entriesOf(folder: string, glob: string): Dirent[] {
  try {
    if (lstatSync(folder).size <= MOST_FOLDER_BYTES) return readdirSync(folder, { withFileTypes: true });
  } catch (error) {
    if (["ENOENT", "ENOTDIR"].includes(codeOf(error) ?? "")) return [];
    // Another user's folder, such as a database's, is as closed to a sandbox. One of its own it could open up again.
    if (codeOf(error) === "EACCES" && lstatSync(folder).uid !== process.getuid?.()) return [];
    throw refusal(glob, `cannot search ${quote(folder)} (${codeOf(error)}): make it readable, or hide it too`);
  }
  throw refusal(glob, `cannot search ${quote(folder)}, which has too many names: hide it too`);
}

/** What the glob matches, each with whether it is a link. No link is entered, nor a folder that is hidden whole. */
function expand(workspace: string, glob: string, plain: string[]): Map<string, boolean> {
  const parts = glob.split("/");
  const tests = parts.map(matcher);
  const found = new Map<string, boolean>();
  let names = 0;

  function search(folder: string, at: number, entries = entriesOf(join(workspace, folder), glob)): void {
    const [deep, last] = [parts[at] === "**", at === parts.length - 1];
    names += entries.length;
    if (names > MOST_NAMES) throw refusal(glob, `searches over ${MOST_NAMES} names: start it with a folder`);
    if (deep && !last) search(folder, at + 1, entries);
    for (const entry of entries) {
      const { name } = entry;
      // No wildcard matches a line break, and a sandbox chooses names.
      if (!(deep || tests[at]?.(name.replace(/[\n\r\u2028\u2029]/g, " ")))) continue;
      const path = join(folder, name);
      if (plain.includes(path) || (name.toLowerCase() === ".git" && name !== parts[at])) continue;
      if (last) found.set(path, entry.isSymbolicLink());
      else if (!entry.isDirectory() || found.has(path)) continue;
      else if (!deep) search(path, at + 1);
      else if (!NOT_SEARCHED.test(name)) search(path, at);
    }
  }

  search("", 0);
  if (found.size > MOST_MATCHES) {
    throw refusal(glob, `matches ${found.size} paths, over the limit of ${MOST_MATCHES}: hide their folders instead`);
  }
  return found;
}

/** The `hide` entries as plain paths, with each glob replaced by what it matches now. Throws `denied`. */
export function hiddenPaths(workspace: string, hide: readonly string[]): string[] {
  const plain = hide.filter((entry) => !isGlob(entry));
  const matches = hide
    .filter(isGlob)
    .flatMap((glob) => [...expand(workspace, glob, plain)].map(([path, link]) => ({ glob, path, link })));
  const hidden = [...new Set([...plain, ...matches.filter(({ link }) => !link).map(({ path }) => path)])];
  for (const { glob, path, link } of matches) {
    if (path.includes("\ufffd")) throw refusal(glob, `matches ${quote(path)}, whose name is not UTF-8: rename it`);
    if (!link) continue;
    // A link cannot be masked. That is harmless unless it leads to something that the sandbox can see.
    const target = realPath(join(workspace, path));
    if (target === join(workspace, path) || !isWithin(workspace, target)) continue;
    if (hidden.some((mask) => isWithin(join(workspace, mask), target))) continue;
    throw refusal(glob, `matches the link ${quote(path)}: hide its target ${quote(relative(workspace, target))} too`);
  }
  return hidden;
}

/** The entries that hide, in a work tree at `subfolder`, what `entry` hides from the top. Throws `denied`. */
export function hiddenFromSubfolder(entry: string, subfolder: string): string[] {
  const matches = (part: string, name: string) => (isGlob(entry) ? matcher(part)(name) : part === name);
  function descend(parts: string[], folders: string[]): string[] {
    const [[part, ...rest], [folder, ...deeper]] = [parts, folders];
    if (part === undefined) throw refusal(entry, "covers this whole folder: run from the project's top");
    if (folder === undefined) return [parts.join("/")];
    if (part === "**") return [...descend(rest, folders), ...descend(parts, deeper)];
    return matches(part, folder) ? descend(rest, deeper) : [];
  }
  const partsOf = (path: string) => path.split("/").filter((part) => part && part !== ".");
  return subfolder ? [...new Set(descend(partsOf(entry), partsOf(subfolder)))] : [entry];
}
