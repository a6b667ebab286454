import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { DocumentError, parseConfig, parseDocument } from "../src/document.ts";
import { printable, shellLine } from "../src/printable.ts";
import { holds } from "./seeded.js";

const object = fc.dictionary(fc.string({ unit: "grapheme" }), fc.jsonValue({ maxDepth: 3, stringUnit: "grapheme" }));

function faultOf(bytes) {
  try {
    parseDocument(bytes);
    return undefined;
  } catch (error) {
    return error;
  }
}

test("a document is read as JSON.parse reads it, and every beginning of it counts as unfinished", () => {
  holds(
    fc.property(object, fc.constantFrom("utf8", "utf16le"), fc.nat(), (value, encoding, cut) => {
      const text = JSON.stringify(value);
      const bytes = Buffer.from(`\ufeff${text}`, encoding);
      expect(parseDocument(bytes)).toEqual(JSON.parse(text));
      const length = 2 + (cut % (bytes.length - 2));
      expect(faultOf(bytes.subarray(0, length))).toMatchObject({ unfinished: true });
    }),
  );
});

test.for([
  ['{\n  // why\n  "a": 1\n}', "line 2, column 3: remove the comment"],
  ['{"a": [1, 2,\n]}', "line 1, column 12: remove the trailing comma"],
  ["{'a': 1}", "line 1, column 2: use straight double quotes"],
  ['{"a": NaN}', "line 1, column 7: put text in double quotes"],
  ["```json\n{}\n```", "line 1, column 1: remove the Markdown fence"],
  ['{"a": "C:\\dir"}', "line 1, column 7: check its quotes, commas and backslashes"],
])("%j is refused with its place and cause", ([text, message]) => {
  expect(faultOf(Buffer.from(text)).message).toBe(`is not valid JSON at ${message}`);
});

test("arbitrary bytes are a document or a DocumentError", () => {
  holds(fc.property(fc.uint8Array(), (bytes) => (faultOf(bytes) ?? new DocumentError("")) instanceof DocumentError));
});

test("a shell line has no control character, and bash reads the same words back", () => {
  const word = fc.string({ unit: fc.constantFrom(..."a '\"\\$`!*\n\t\x1b\x7f\u009b\u202eé1") });
  const words = fc.sample(word, { seed: 1, numRuns: 300 });
  const line = shellLine(words);
  expect(printable(line)).toBe(line);
  const echoed = execFileSync("bash", ["-c", `printf '%s\\0' ${line}`], { env: { LC_ALL: "C.UTF-8" } });
  expect(echoed.toString().split("\0").slice(0, -1)).toEqual(words);
});

test("a config may have comments and trailing commas, and no other fault", () => {
  const read = (text) => parseConfig(Buffer.from(text));
  expect(read('// a\n{"url": "http://b/*c*/", /* d */ "e": [1, // f\n],\n} // g')).toStrictEqual({
    url: "http://b/*c*/",
    e: [1],
  });
  expect(() => read('{"a": 1, "a": 2,}')).toThrow('gives "a" twice');
  expect(() => read('{"a": 1 // b\n"c": 2}')).toThrow("line 2, column 1");
  expect(() => read('{\n# why\n"a": 1}')).toThrow("line 2, column 1");
  expect(() => read("// nothing yet")).toThrow(DocumentError);
});
