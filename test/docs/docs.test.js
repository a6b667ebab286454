import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { parseConfig } from "../../packages/protocol/src/document.ts";
import { requestSchemas } from "../../packages/protocol/src/request.ts";
import { configSchema } from "../../packages/settings/src/schema.ts";
import { jsonSchemas } from "../../scripts/json-schemas.js";
import { referencePage } from "../../scripts/reference.js";
import { REPOSITORY } from "../rig/programs.js";
import { newSite } from "../rig/suites.js";

const read = (path) => readFileSync(join(REPOSITORY, path), "utf8");
const firstBlock = (path, language) => read(path).split(`\`\`\`${language}\n`)[1].split("```")[0];
const wordsIn = (text) => text.split(/\s+|<br>/).filter((word) => /\w/.test(word)).length;
const PAGES = [
  "README.md",
  "CONTRIBUTING.md",
  "CHANGELOG.md",
  ...readdirSync(join(REPOSITORY, "docs")).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : [])),
];

test("the protocol page's launcher has ten lines, and several of it share a mailbox", async () => {
  const site = await newSite();
  await site.start();
  const script = firstBlock("docs/protocol.md", "sh");
  expect(script.trim().split("\n")).toHaveLength(10);
  writeFileSync(join(site.dir, "launch.sh"), script);
  const launch = (code) => {
    const request = JSON.stringify({ argv: ["sh", "-c", `echo out-${code}; echo err >&2; exit ${code}`] });
    return execa("sh", [join(site.dir, "launch.sh"), site.mailbox, request], { reject: false });
  };
  const runs = await Promise.all([0, 1, 2].map(launch));
  expect(runs).toMatchObject([0, 1, 2].map((code) => ({ stdout: `out-${code}`, stderr: "err", exitCode: code })));
});

test.for(["configuration", "environment", "network", "running", "watcher"])(
  "the first example of JSON on the %s page is a valid config",
  (page) => {
    const example = parseConfig(Buffer.from(firstBlock(`docs/${page}.md`, "json")));
    expect(configSchema.safeParse(example).error).toBeUndefined();
  },
);

test("every request field is on the protocol's page", () => {
  const page = read("docs/protocol.md");
  expect(Object.keys(requestSchemas.run.shape).filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
});

test("docs/reference.md is what `make schemas` writes, and is short", () => {
  const page = read("docs/reference.md");
  expect(page).toBe(referencePage());
  expect(wordsIn(page)).toBeLessThanOrEqual(2500);
});

test("the manual has at most 20 pages and 25,000 words", () => {
  const pages = PAGES.filter((page) => page.startsWith("docs/"));
  expect(pages.length).toBeLessThanOrEqual(20);
  expect(wordsIn(pages.map(read).join("\n"))).toBeLessThanOrEqual(25_000);
});

test("the reference has every variable that the manual or the Compose file names", () => {
  const named = [...PAGES, "compose.yaml"].flatMap((page) => read(page).match(/POSTERN_(?!LIMIT_)[A-Z_]+/g) ?? []);
  const reference = read("docs/reference.md");
  expect([...new Set(named)].filter((name) => !reference.includes(`\`${name}\``))).toEqual([]);
});

test.for(Object.entries(jsonSchemas()))("docs/schemas/%s is what `make schemas` writes", ([name, text]) => {
  expect(read(`docs/schemas/${name}`)).toBe(text);
});

test.for(PAGES)("every link on %s leads to a file and a heading", (page) => {
  const anchors = (path) =>
    [...read(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = [...read(page).matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)/g)].filter(([, file, anchor]) => {
    const path = file ? join(dirname(page), file) : page;
    return !existsSync(join(REPOSITORY, path)) || (anchor && !anchors(path).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
