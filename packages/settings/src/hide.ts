import { type Dirent, lstatSync, readdirSync } from "node:fs";
import { isAbsolute, join, normalize, relative } from "node:path";
import { codeOf, PosternError, quote, shellLine } from "@postern/protocol";
import { isWithin, realPath } from "@postern/system";
import picomatch from "picomatch";

const MOST_NAMES = 500_000;
const MOST_FOLDER_BYTES = 32 * 1024 * 1024;
const NOT_SEARCHED = /^(\.git|node_modules)$/i;

const refusal = (glob: string, fault: string) => new PosternError("denied", `hide: ${quote(glob)} ${fault}`);

/** Brackets and braces alone make no glob: `app/[id]` is a path. */
const isGlob = (entry: string): boolean => /[*?]/.test(entry);

/** An entry of `hide`. As in .gitignore, one with `!` in front is an exception, and `\!` begins a name with that mark. */
interface Entry {
  pattern: string;
  isException: boolean;
}

const parse = (entry: string): Entry => ({
  pattern: entry.replace(/^(!|\\(?=!))/, ""),
  isException: entry.startsWith("!"),
});

/** The entry that hides a path, even one whose name starts with `!`. */
export const literalEntry = (path: string): string => path.replace(/^!/, "\\!");

const withPattern = ({ isException }: Entry, pattern: string): string =>
  isException ? `!${pattern}` : literalEntry(pattern);

function plainForm({ pattern }: Entry): string | undefined {
  const plain = normalize(pattern).replace(/\/$/, "");
  return isAbsolute(pattern) || plain === "." || plain.split("/").includes("..") ? undefined : plain;
}

/** An entry in its plain form. Throws `invalid_config`. */
export function checkHidden(text: string): string {
  const plain = plainForm(parse(text));
  if (plain) return withPattern(parse(text), plain);
  throw new PosternError(
    "invalid_config",
    `hide: ${quote(text)} must be a path or a glob inside the work tree, such as .env or '*.pem'`,
  );
}

/** An entry of `show` in its plain form. Throws `invalid_config`. */
export function checkShown(text: string): string {
  const plain = plainForm(parse(text));
  // What follows `=` may be the secret itself.
  if (plain && !/^\w+=/.test(plain)) return withPattern(parse(text), plain);
  throw new PosternError(
    "invalid_config",
    `show: ${quote(text.replace(/=.*/s, "=…"))} must be a path or a glob inside the work tree, or a variable's name alone, such as .env or STRIPE_KEY`,
  );
}

const isVariableName = (entry: string): boolean => /^[A-Z_][A-Z\d_]*$/.test(entry);

/** An entry of `show` that was typed in a work tree at `subfolder`, as it is from the project's top. */
export const shownFromTop = (text: string, subfolder: string): string =>
  isVariableName(text) ? text : hiddenFromTop(text, subfolder);

/** The entries that do, in a work tree at `subfolder`, what `show` does from the project's top. */
export function shownFromSubfolder(show: string[], subfolder: string): string[] {
  const paths = show.filter((entry) => !isVariableName(entry));
  const isAllShown = subfolder !== "" && hidePredicate(paths.map(checkShown))(subfolder);
  return [...show.filter(isVariableName), ...(isAllShown ? ["*"] : hiddenFromSubfolder(paths, subfolder))];
}

/** The paths that the entries name outright, and that stay hidden. */
export function plainHidden(hide: readonly string[]): string[] {
  const named = hide.map(parse).filter(({ pattern, isException }) => !isException && !isGlob(pattern));
  return named.map(({ pattern }) => pattern).filter(hidePredicate(hide));
}

/** A test of one name for each part of a pattern. A `**` has none. */
function testsOf(pattern: string): (((name: string) => boolean) | undefined)[] {
  return pattern.split("/").map((part) => {
    if (!isGlob(pattern)) return (name) => name === part;
    if (part === "**") return undefined;
    // Parentheses are part of a name, as in app/(shop).
    const options = { dot: true, nocase: true, nonegate: true, noextglob: true };
    const matches = picomatch(part.replace(/[()|]/g, "\\$&") || "/", options);
    // No wildcard matches a line break, and a sandbox chooses names.
    return (name) => (isGitFolder(name) ? name === part : matches(name.replace(/[\n\r\u2028\u2029]/g, " ")));
  });
}

const isGitFolder = (name: string): boolean => name.toLowerCase() === ".git";

/** Tests a whole path, given as its names. */
function matcherOf(pattern: string): (names: string[]) => boolean {
  const tests = testsOf(pattern);
  function matches(names: string[], from: number, at: number): boolean {
    const [name, test] = [names[from], tests[at]];
    if (name === undefined || at === tests.length) return name === undefined && at === tests.length;
    if (test) return test(name) && matches(names, from + 1, at + 1);
    if (at === tests.length - 1 && from === names.length - 1) return !isGitFolder(name);
    return matches(names, from, at + 1) || (!NOT_SEARCHED.test(name) && matches(names, from + 1, at));
  }
  return (names) => matches(names, 0, 0);
}

/** Whether the last entry that matches a path hides it. The folders above it are not considered. */
function verdictOf(hide: readonly string[]): (path: string) => boolean {
  const rules = hide.map(parse).map(({ pattern, isException }) => ({ isException, matches: matcherOf(pattern) }));
  return (path) => {
    const names = path.split("/");
    return rules.findLast(({ matches }) => matches(names))?.isException === false;
  };
}

/**
 * Whether a profile's `hide` hides a path, given from the top of the work tree. It reads no disk. The last entry that
 * matches decides, and all beneath a hidden folder is hidden.
 */
export function hidePredicate(hide: readonly string[]): (path: string) => boolean {
  const isHidden = verdictOf(hide);
  return (path) => path.split("/").some((_, at, names) => isHidden(names.slice(0, at + 1).join("/")));
}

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

/** What the glob matches, each with whether it is a link. No link is entered, nor a folder that `isHidden`. */
function expand(workspace: string, glob: string, isHidden: (path: string) => boolean) {
  const tests = testsOf(glob);
  let names = 0;

  function* search(
    folder: string,
    at: number,
    entries = entriesOf(join(workspace, folder), glob),
  ): Generator<[path: string, isLink: boolean]> {
    const [test, last] = [tests[at], at === tests.length - 1];
    names += entries.length;
    if (names > MOST_NAMES) throw refusal(glob, `searches over ${MOST_NAMES} names: start it with a folder`);
    if (!test && !last) yield* search(folder, at + 1, entries);
    for (const entry of entries) {
      const { name } = entry;
      if (test ? !test(name) : isGitFolder(name)) continue;
      const path = join(folder, name);
      if (last) yield [path, entry.isSymbolicLink()];
      const goesOn = test ? !last : !NOT_SEARCHED.test(name);
      if (goesOn && entry.isDirectory() && !isHidden(path)) yield* search(path, test ? at + 1 : at);
    }
  }

  return search("", 0);
}

/** The `hide` entries as plain paths: each glob replaced by what it matches now, less the exceptions. Throws `denied`. */
export function hiddenPaths(workspace: string, hide: readonly string[]): string[] {
  const isHidden = verdictOf(hide);
  const plain = plainHidden(hide);
  const globs = hide.map(parse).filter(({ pattern, isException }) => !isException && isGlob(pattern));
  const matches = globs.flatMap(({ pattern: glob }) => {
    const found = [...new Map(expand(workspace, glob, isHidden))].filter(
      ([path]) => isHidden(path) && !plain.includes(path),
    );
    return found.map(([path, link]) => ({ glob, path, link }));
  });
  const hidden = [...new Set([...plain, ...matches.filter(({ link }) => !link).map(({ path }) => path)])];
  for (const { glob, path, link } of matches) {
    if (path.includes("\ufffd")) throw refusal(glob, `matches ${quote(path)}, whose name is not UTF-8: rename it`);
    if (!link) continue;
    // A hidden link is harmless unless it leads to something that the sandbox can see.
    const target = realPath(join(workspace, path));
    if (target === join(workspace, path) || !isWithin(workspace, target)) continue;
    if (hidden.some((mask) => isWithin(join(workspace, mask), target))) continue;
    throw refusal(glob, `matches the link ${quote(path)}: hide its target ${quote(relative(workspace, target))} too`);
  }
  return hidden;
}

function exists(workspace: string, pattern: string): boolean {
  try {
    return isGlob(pattern)
      ? !expand(workspace, pattern, () => false).next().done
      : Boolean(lstatSync(join(workspace, pattern)));
  } catch (error) {
    // A search that cannot be made is refused with its cause when a sandbox starts.
    return !["ENOENT", "ENOTDIR"].includes(codeOf(error) ?? "");
  }
}

/** Why one of the entries in `hide` does nothing in the work tree as it is now, if that is so. */
export function hideWarning(workspace: string, text: string, hide: readonly string[]): string | undefined {
  const all = hide.map(checkHidden);
  const entry = parse(checkHidden(text));
  const { pattern } = entry;
  if (!exists(workspace, pattern)) {
    const anywhere = pattern.includes("/")
      ? ""
      : `, or write ${shellLine([withPattern(entry, `**/${pattern}`)])} for every folder`;
    return `hide: ${quote(text)} matches nothing in the work tree: check its spelling${anywhere}`;
  }
  if (!entry.isException || isGlob(pattern)) return undefined;
  const isHidden = hidePredicate(all);
  const names = pattern.split("/");
  const holder = names.map((_, at) => names.slice(0, at + 1).join("/")).find(isHidden);
  if (holder === undefined) return undefined;
  const wayOut =
    holder === pattern
      ? "put it after the entry that hides it"
      : `hide ${shellLine([`${holder}/*`])} in place of its folder`;
  return `hide: ${quote(text)} is hidden all the same: ${wayOut}`;
}

/** An entry that was typed in a work tree at `subfolder`, as it is from the project's top. */
export const hiddenFromTop = (text: string, subfolder: string): string =>
  withPattern(parse(text), join(subfolder, parse(text).pattern));

/** The entries that do, in a work tree at `subfolder`, what `hide` does from the project's top. Throws `denied`. */
export function hiddenFromSubfolder(hide: string[], subfolder: string): string[] {
  if (!subfolder) return hide;
  const checked = hide.map(checkHidden);
  if (hidePredicate(checked)(subfolder)) {
    const fault = `${shellLine(hide.flatMap((entry) => ["--hide", entry]))}, which covers this whole folder`;
    throw new PosternError("denied", `this project has saved ${fault}: run from the project's top`);
  }
  const folders = subfolder.split("/");
  return checked.map(parse).flatMap((entry) => {
    const [parts, tests] = [entry.pattern.split("/"), testsOf(entry.pattern)];
    function descend(at: number, depth: number): string[] {
      const [test, folder] = [tests[at], folders[depth]];
      if (at === parts.length) return [];
      if (folder === undefined) return [withPattern(entry, parts.slice(at).join("/"))];
      if (!test) return [...descend(at + 1, depth), ...descend(at, depth + 1)];
      return test(folder) ? descend(at + 1, depth + 1) : [];
    }
    return [...new Set(descend(0, 0))];
  });
}
