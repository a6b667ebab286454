import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { lineSearch } from "../src/files/lines.ts";
import { walk } from "../src/files/walk.ts";

function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), "postern-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

test("a walk leaves out the same files as git", () => {
  const root = newFolder();
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  const git = (...args) => execFileSync("git", args, { cwd: root, env, encoding: "utf8" });
  git("init", "--quiet");
  for (const folder of ["", "a/", "a/b/", "b/", "b/a/", "a/[c]/"]) {
    mkdirSync(dirname(join(root, folder, "x")), { recursive: true });
    for (const name of ["x.log", "X.LOG", "y.ts", "..."]) writeFileSync(join(root, folder, name), "");
  }
  const rule = fc
    .tuple(
      fc.constantFrom("", "", "!"),
      fc.constantFrom("*.log", "a", "b/", "/b", "a/*", "**/y.ts", "*", "*/", "a/b", "?c?"),
    )
    .map((parts) => parts.join(""));
  const rules = fc.array(rule, { maxLength: 3 });
  const property = fc.property(rules, rules, rules, (...layers) => {
    for (const [index, file] of [".git/info/exclude", ".gitignore", "a/.gitignore"].entries()) {
      writeFileSync(join(root, file), layers[index].join("\n"));
    }
    const ours = [...walk({ root, start: root, includeIgnored: false, enters: () => true })];
    expect(ours.sort()).toEqual(
      git("ls-files", "-z", "--others", "--exclude-standard").split("\0").slice(0, -1).sort(),
    );
  });
  fc.assert(property, { seed: 5, numRuns: 150 });
});

test("a match is found across a chunk's end and deep in a huge line, which is shown around it", () => {
  const file = join(newFolder(), "f");
  writeFileSync(
    file,
    `${"x".repeat(256 * 1024 - 2)}\n€ one\n${"y".repeat(9_000_000)}€ two${"y".repeat(1000)}\n€ three`,
  );
  const found = [...lineSearch(/€/u)(file)];
  expect(found.map(({ line }) => line)).toEqual([2, 3, 4]);
  expect(found[0].text).toBe("€ one");
  expect(found[1].text).toMatch(/^…y{100}€ twoy{395}…$/);
});

test("a search finds the lines that the pattern finds one by one", () => {
  const file = join(newFolder(), "f");
  const joined = (parts, maxLength) => fc.array(fc.constantFrom(...parts), { maxLength }).map((all) => all.join(""));
  const atoms = String.raw`a b ab B é 😀 . ^ $ | | ? * + +? {2} {0,1} {,} { ] (a|b) (b(a)) (?!a) (?<=b) [ab] [^a] [(|] [\]a] \( \| \\ \s \b \x61 \u0062 \1`;
  const text = joined(["a", "a", "b", "b", "B", "é", "😀", " ", "(", "|", "\\", "{,}", "]", "\n", "\r\n"], 60);
  const flags = fc.constantFrom("", "u", "i", "iu");
  const property = fc.property(joined(atoms.split(" "), 5), flags, text, (source, flag, content) => {
    let pattern;
    try {
      pattern = new RegExp(source, flag);
    } catch (error) {
      fc.pre(!(error instanceof SyntaxError));
    }
    writeFileSync(file, content);
    const lines = content.split(/\r?\n/).map((text, index) => ({ line: index + 1, text }));
    if (lines.at(-1).text === "") lines.pop();
    expect([...lineSearch(pattern)(file)]).toEqual(lines.filter(({ text }) => pattern.test(text)));
  });
  fc.assert(property, { seed: 5, numRuns: 3000 });
});
