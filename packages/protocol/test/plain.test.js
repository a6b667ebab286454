import fc from "fast-check";
import { expect, test } from "vitest";
import { plainText, TextFilter } from "../src/text-filter.ts";

const RUNS = { seed: 20260521, numRuns: 1000 };

function filtered(bytes, cuts = [], options = {}) {
  const filter = new TextFilter(options);
  const edges = [0, ...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  const pieces = edges.slice(1).map((edge, index) => filter.push(bytes.subarray(edges[index], edge)));
  return Buffer.concat([...pieces, filter.end()]);
}

const cuts = fc.array(fc.nat(), { maxLength: 30 });
const matching = (pattern) => fc.stringMatching(pattern, { size: "xsmall" });
const joined = (...parts) => fc.tuple(...parts).map((texts) => texts.join(""));
const one = fc.constantFrom;

const words = fc.oneof(matching(/^[ -~]+$/), one("é", "£", "→", "😀", "\t", "\u00a0", "Û"));
const colour = joined(one("\x1b["), matching(/^[0-9;:]{0,12}$/), one("m"));
const otherSequence = fc.oneof(
  joined(one("\x1b[", "\x9b"), matching(/^[0-?]*[ -/]?[@-ln-~]$/)),
  joined(one("\x1b[>", "\x1b[?"), matching(/^[0-9;]*m$/)),
  joined(one("\x1b]", "\x1bP", "\x1b_", "\x1b^", "\x1bX", "\x9d"), words, one("\x07", "\x1b\\", "\x9c")),
  joined(one("\x1b"), matching(/^([ -/]+[0-~]|[0-9=>cDEM])$/)),
  one("\x07", "\x08", "\x0e", "\x00", "\x7f"),
);
const tagged = (kind, arbitrary) => arbitrary.map((text) => ({ kind, text }));
const output = fc.array(
  fc.oneof(
    tagged("text", words),
    tagged("text", one("\r", "\n", "\r\n")),
    tagged("colour", colour),
    tagged("other", otherSequence),
  ),
  { maxLength: 30 },
);
const textOf = (parts, ...kinds) => parts.map(({ kind, text }) => (kinds.includes(kind) ? text : "")).join("");
const bytesOf = (parts) => Buffer.from(textOf(parts, "text", "colour", "other"));

const awkwardByte = one(...Buffer.from("\x1b\x1b[[]P\\m;1\r\n\x07\x18a"), 0xc2, 0xc2, 0x9b, 0x9c, 0x9d, 0xe2);
const noise = fc.array(fc.oneof(awkwardByte, awkwardByte, fc.nat(255)), { size: "medium" }).map(Buffer.from);

test.for([
  ["a\r\nb\rc\n", "a\nb\nc\n"],
  ["a\r\r\nb", "a\nb"],
  ["a\r\rb\r\r", "a\n\nb\n\n"],
  ["a\r\x1b[K\nb", "a\nb"],
  ["\x1b[1;31mred\x1b(B\x1b[m", "red"],
  ["\x1b]8;;file:///x\x1b\\link\x1b]8;;\x1b\\", "link"],
  ["a\x1b]0;never closed\nb", "a\nb"],
  ["a\x1b[12\x18b\x1b[", "ab"],
])("%j becomes %j", ([given, expected]) => {
  expect(plainText(given)).toBe(expected);
});

test("exactly the text is left, with each kind of line end as one newline", () => {
  const property = fc.property(output, cuts, (parts, at) => {
    expect(filtered(bytesOf(parts), at).toString()).toBe(textOf(parts, "text").replace(/\r?\r\n|\r/g, "\n"));
  });
  fc.assert(property, RUNS);
});

test("with colours on, they are the only sequences left", () => {
  const oneLine = output.map((parts) => parts.filter(({ text }) => !text.includes("\r")));
  const property = fc.property(oneLine, cuts, (parts, at) => {
    expect(filtered(bytesOf(parts), at, { colours: true }).toString()).toBe(textOf(parts, "text", "colour"));
  });
  fc.assert(property, RUNS);
});

test("chunk boundaries change nothing, whatever the bytes", () => {
  const property = fc.property(noise, cuts, fc.boolean(), (bytes, at, colours) => {
    expect(filtered(bytes, at, { colours })).toEqual(filtered(bytes, [], { colours }));
  });
  fc.assert(property, RUNS);
});

test("no bytes get a control character through, and filtering twice changes nothing", () => {
  const colours = new RegExp(`${"\x1b"}\\[[\\d;:]*m`, "g");
  const property = fc.property(noise, (bytes) => {
    const plain = filtered(bytes);
    expect(plain.toString()).not.toMatch(/[^\P{Cc}\t\n]/u);
    expect(filtered(plain)).toEqual(plain);
    expect(filtered(bytes, [], { colours: true }).toString().replace(colours, "")).not.toMatch(/[^\P{Cc}\t\n]/u);
  });
  fc.assert(property, RUNS);
});

test("an endless colour sequence is dropped, not stored", () => {
  expect(filtered(Buffer.from(`a\x1b[${"1;".repeat(100_000)}mb`), [], { colours: true }).toString()).toBe("ab");
});
