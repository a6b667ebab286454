import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { fitLocale } from "../src/environment/locales.ts";
import { quietNode, toolVariables } from "../src/environment/tools.ts";

function folderWith(files) {
  const folder = scratch(testCleanup());
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(join(folder, path, ".."), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return folder;
}

test("a locale that the image has is kept, and for another the image's own or plain UTF-8 stands in", () => {
  const locales = folderWith({ "C.utf8/LC_CTYPE": "", "de_DE.utf8/LC_CTYPE": "" });
  const german = { LANG: "de_DE.UTF-8" };
  expect(fitLocale({ ...german, LC_TIME: "fi_FI.UTF-8" }, {}, locales)).toEqual(german);
  expect(fitLocale({ LANG: "fi_FI.UTF-8", LC_COLLATE: "C" }, {}, locales)).toEqual({
    LANG: "C.UTF-8",
    LC_COLLATE: "C",
  });
  expect(fitLocale({ LANG: "fi_FI.UTF-8" }, german, locales)).toEqual({});
  expect(fitLocale(german, {}, folderWith({}))).toEqual({});
});

test("an archive of locales that cannot be read holds none", () => {
  const locales = folderWith({ "C.utf8/LC_CTYPE": "", "locale-archive/in-the-way": "" });
  expect(fitLocale({ LANG: "de_DE.UTF-8" }, {}, locales)).toEqual({ LANG: "C.UTF-8" });
});

test("an image's empty folder for Go, Cargo or gems moves to the home, and a filled one stays", () => {
  const image = { PATH: "/bin", GOPATH: folderWith({}), CARGO_HOME: folderWith({ "registry/index": "" }) };
  expect(toolVariables(image, "/h")).toMatchObject({ GOPATH: "/h/go", PATH: "/h/.local/bin:/h/go/bin:/bin" });
  expect(toolVariables(image, "/h")).not.toHaveProperty("CARGO_HOME");
});

test.for([{ ".npmrc": "fund=false\r\nprefix = ~/npm\r\n" }, { ".nvm/nvm.sh": "" }])(
  "npm's prefix is left alone in a home with %o",
  (files) => expect(toolVariables({}, folderWith(files))).not.toHaveProperty("NPM_CONFIG_PREFIX"),
);

test("a FIFO in the place of .npmrc holds up no command", () => {
  const home = folderWith({});
  execFileSync("mkfifo", [join(home, ".npmrc")]);
  expect(toolVariables({}, home)).toHaveProperty("NPM_CONFIG_PREFIX");
});

test.for([
  [22, { NODE_OPTIONS: "--disable-warning=UNDICI-EHPA --trace-exit" }],
  [18, {}],
  [24, {}],
])("only Node 22 is told not to warn about the proxy: %i", ([major, variables]) => {
  const prefix = folderWith({ "bin/node": "", "include/node/node_version.h": `#define NODE_MAJOR_VERSION ${major}\n` });
  const env = { PATH: `/nowhere:${prefix}/bin`, NODE_OPTIONS: "--trace-exit" };
  expect([quietNode({ ...env, NODE_USE_ENV_PROXY: "1" }), quietNode(env)]).toEqual([variables, {}]);
});
