import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { markWritable } from "@postern/system";
import { expect, test, vi } from "vitest";
import { scratch } from "../../../test/rig/scratch.js";
import { testCleanup } from "../../../test/rig/suites.js";
import { readImage, withImagesCopied } from "../src/terminal/pasted-images.ts";

const pasted = (text) => `\x1b[200~${text}\x1b[201~`;
const COPIES = { "/a.png": "/tmp/1.png", "/my shot's.PNG": "/tmp/2.png", "file:///b%20c.jpg": "/tmp/3.jpg" };
const copy = async (path) => COPIES[path];
const passed = (...chunks) => buffer(withImagesCopied(Readable.from(chunks.map((chunk) => Buffer.from(chunk))), copy));

test.for([
  ["/a.png", "/tmp/1.png"],
  ["/my shot's.PNG", "/tmp/2.png"],
  ["/my\\ shot\\'s.PNG ", "/tmp/2.png "],
  ["'/my shot'\\''s.PNG' ", "/tmp/2.png "],
  [`"/my shot's.PNG" /a.png /missing.png`, "/tmp/2.png /tmp/1.png /missing.png"],
  ["/a.png\rfile:///b%20c.jpg", "/tmp/1.png\r/tmp/3.jpg"],
])("the paste %j arrives as %j", async ([paste, arrived]) => {
  expect(String(await passed(`x${pasted(paste)}y`))).toBe(`x${pasted(arrived)}y`);
  expect(String(await passed("\x1b[200~", ...paste, "\x1b[2", "01~"))).toBe(pasted(arrived));
});

test.for([
  ["keys", "/a.png"],
  ["a terminal's reply", "\x1b]22;/a.png\x1b\\"],
  ["a path within other text", pasted("see /a.png")],
  ["an empty paste", pasted("")],
  ["a long paste", pasted(`/a.png${" ".repeat(20_000)}`)],
  ["bytes that are no text", Buffer.from(pasted("\xff\xfe"), "latin1")],
  ["a paste that never ends", "\x1b[200~/a.png"],
])("%s: unchanged", async ([, input]) => {
  expect(await passed(input)).toEqual(Buffer.from(input));
});

test("the start of a paste does not hold later keys back for good", async () => {
  const keys = new PassThrough();
  const chunks = withImagesCopied(keys, copy);
  keys.write("\x1b[200~\x03");
  expect(String((await chunks.next()).value)).toBe("\x1b[200~\x03");
  keys.write("q");
  expect(String((await chunks.next()).value)).toBe("q");
});

test("only an image is read, and never through a link that a sandbox could have made", () => {
  const cleanup = testCleanup();
  const folder = scratch(cleanup);
  vi.stubEnv("XDG_STATE_HOME", join(folder, "state"));
  cleanup.add(() => vi.unstubAllEnvs());
  const at = (name) => join(folder, name);
  const bytes = Buffer.from("\x89PNG\r\n", "latin1");
  mkdirSync(at("work"));
  markWritable(at("work"));
  for (const name of ["a b.png", "work/own.png"]) writeFileSync(at(name), bytes);
  writeFileSync(at("text.png"), "a password");
  symlinkSync(at("a b.png"), at("work/link.png"));
  symlinkSync(folder, at("work/up"));
  execFileSync("mkfifo", [at("pipe.png")]);
  expect(readImage(pathToFileURL(at("a b.png")).href)).toEqual({ name: "a b.png", origin: at("a b.png"), bytes });
  expect(readImage(at("work/own.png"))).toEqual({ name: "own.png", origin: at("work/own.png"), bytes });
  // Each looks like the path of the sandbox's own image.
  const url = pathToFileURL(folder).href;
  for (const path of [
    `${url}/a%20b.png#/own.png`,
    `${url}/work/own.png/%2e%2e/../a%20b.png`,
    `${at("work")}/../a b.png`,
  ]) {
    expect(readImage(path), path).toBeUndefined();
  }
  for (const name of ["text.png", "work/link.png", "work/up/a b.png", "pipe.png", "none.png"]) {
    expect(readImage(at(name)), name).toBeUndefined();
  }
});
