import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import * as z from "zod";
import { fileRequest } from "../../packages/protocol/src/file-request.ts";
import { REPOSITORY } from "../rig/programs.js";
import { newSite } from "../rig/suites.js";

const page = readFileSync(join(REPOSITORY, "docs/protocol.md"), "utf8");

test("file operations work for a launcher written by hand, as the page has them", async () => {
  const site = await newSite();
  await site.start([], { warm: 0 });
  const sandbox = site.send({ op: "open" }, 0);
  await site.printed(sandbox, "ready\n");
  const ask = (fields) => site.ask({ op: "file", sandbox, ...fields });

  const n = site.send({ op: "file", sandbox, action: "write", path: "README.md" });
  writeFileSync(site.path(`req-${n}.in`), "text");
  site.control(n, { action: "eof", bytes: 4 });
  expect(await site.answer(n)).toMatchObject({ exit: 0, out: "" });
  expect(await site.ask(/```json\n(.*)/.exec(page)[1])).toMatchObject({ exit: 0, out: "text" });
  expect(JSON.parse((await ask({ action: "find", glob: "*" })).out)).toEqual({
    matches: ["README.md"],
    truncated: false,
  });
  expect(await ask({ action: "stat", path: "none" })).toMatchObject({ exit: 125, error: "no_such_file" });
  expect((await ask({ action: "stat", path: ".", glob: "*" })).message).toMatch(/unknown field "glob"/);
  expect((await ask({ action: "chown", path: "." })).message).toMatch(/^action must be read, write/);
});

test("the request has a JSON Schema, and the page names each of its actions and fields", () => {
  const forms = z.toJSONSchema(fileRequest, { io: "input" }).oneOf.map(({ properties }) => properties);
  const names = forms.flatMap(({ op: _, action, ...fields }) => [
    ...(action.enum ?? [action.const]),
    ...Object.keys(fields),
  ]);
  expect(names).toContain("grep");
  expect([...new Set(names)].filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
});
