import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Cleanup, scratch } from "../../../test/rig/scratch.js";
import { checkHidden, hiddenPaths, hidePredicate } from "../src/hide.ts";

function treeOf(names) {
  const cleanup = new Cleanup();
  onTestFinished(() => cleanup.run());
  const tree = scratch(cleanup);
  for (const name of names) {
    mkdirSync(dirname(join(tree, name)), { recursive: true });
    writeFileSync(join(tree, name), "");
  }
  return tree;
}

const NAMES = [".env", ".ENV.local", "api/.env", "app/(shop)/[id]/a.key", "app/i/b.key", "keys/a\nb", "!x"];

test.for([
  [".env*", [".ENV.local", ".env"]],
  ["**/.env", [".env", "api/.env"]],
  ["*/.e?v", ["api/.env"]],
  ["**/*.{key,pem}", ["app/(shop)/[id]/a.key", "app/i/b.key"]],
  ["app/(shop)/[id]/*", ["app/(shop)/[id]/a.key"]],
  ["keys/**", ["keys/a\nb"]],
  ["keys/a*", ["keys/a\nb"]],
  [".g*", []],
  ["\\!*", ["!x"]],
  ["missing/*", []],
  ["app/[id]", ["app/[id]"]],
  ["{a,b}", ["{a,b}"]],
])("hiding %j hides %j", ([glob, paths]) => {
  const tree = treeOf([...NAMES, ".git/.env", "node_modules/x/.env"]);
  expect(hiddenPaths(tree, [glob]).sort()).toEqual(paths);
});

test("a glob enters no link, and is refused only for one that leads to something visible", () => {
  const tree = treeOf([".env.dev", "config/live"]);
  symlinkSync(treeOf([".env"]), join(tree, "elsewhere"));
  symlinkSync(".env.dev", join(tree, ".env"));
  expect(hiddenPaths(tree, ["**/.env*", "*/.env"])).toEqual([".env.dev"]);
  symlinkSync("config/live", join(tree, ".env.live"));
  expect(() => hiddenPaths(tree, [".env*"])).toThrow('hide its target "config/live" too');
  expect(hiddenPaths(tree, [".env*", "config"])).toEqual(["config", ".env.dev"]);
});

test("a glob may have any number of matches", () => {
  const tree = treeOf(Array.from({ length: 501 }, (_, n) => `keys/${n}`));
  expect(hiddenPaths(tree, ["keys/*"])).toHaveLength(501);
});

test.for([
  [[".env*", "!.env.example"], [".env"]],
  [
    ["!.env.example", ".env*"],
    [".env", ".env.example"],
  ],
  [[".env", "!.e*"], []],
  [["keys", "!keys/public"], ["keys"]],
  [["keys/*", "!keys/public"], ["keys/private"]],
  [
    ["keys/**", "!keys/public"],
    ["keys/private", "keys/public/a"],
  ],
  [["./!x"], ["!x"]],
])("as in .gitignore, %j hides %j", ([entries, paths]) => {
  const tree = treeOf([".env", ".env.example", "keys/private", "keys/public/a", "!x"]);
  expect(hiddenPaths(tree, entries.map(checkHidden)).sort()).toEqual(paths);
});

test("the predicate holds for just the files that the search covers", () => {
  const folders = ["", "a/", "a/b/", "a/a/b/", "b/", "a/node_modules/", "a/node_modules/b/", ".git/"];
  const files = folders.flatMap((folder) => [`${folder}x.key`, `${folder}Y`]);
  const tree = treeOf(files);
  const part = fc.constantFrom("a", "b", "*", "**", "*.key", "Y", "y*", "node_modules", ".git");
  const entry = fc
    .tuple(fc.constantFrom("", "", "!"), fc.array(part, { minLength: 1, maxLength: 3 }))
    .map(([mark, parts]) => mark + parts.join("/"));
  fc.assert(
    fc.property(fc.array(entry, { maxLength: 4 }), (hide) => {
      const covered = hiddenPaths(tree, hide);
      const expected = files.filter((file) => covered.some((path) => `${file}/`.startsWith(`${path}/`)));
      expect(files.filter(hidePredicate(hide))).toEqual(expected);
    }),
    { numRuns: 500 },
  );
});
