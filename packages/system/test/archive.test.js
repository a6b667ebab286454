import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import tar from "tar-stream";
import { expect, onTestFinished, test } from "vitest";
import { openFile, packFolder, saveFile, unpackInto } from "../src/index.ts";

/** A folder to fill, beside one that must stay as it is. */
function places() {
  const root = fs.mkdtempSync(join(tmpdir(), "postern-archive-"));
  onTestFinished(() => fs.rmSync(root, { recursive: true }));
  const [into, outside] = [join(root, "into"), join(root, "outside")];
  for (const folder of [into, outside]) fs.mkdirSync(folder);
  fs.writeFileSync(join(outside, "kept"), "kept");
  const untouched = () => {
    expect([fs.readdirSync(root), fs.readdirSync(outside)]).toEqual([["into", "outside"], ["kept"]]);
    expect(fs.readFileSync(join(outside, "kept"), "utf8")).toBe("kept");
  };
  return { into, outside, untouched };
}

function archiveOf(...entries) {
  const pack = tar.pack();
  for (const { content = "x", ...header } of entries) pack.entry(header, header.type ? undefined : content);
  pack.finalize();
  return pack;
}

const link = (name, linkname) => ({ name, type: "symlink", linkname });

const ESCAPES = {
  "a step up": () => [{ name: "../outside/new" }],
  "an absolute path": (outside) => [{ name: join(outside, "new") }],
  "a file beneath a link": (outside) => [link("door", outside), { name: "door/new" }],
  "a folder in a link's place": (outside) => [link("door", outside), { name: "door", type: "directory" }],
  "a link in the folder's own place": (outside) => [link(".", outside), { name: "new" }],
  "a hard link": (outside) => [{ name: "twin", type: "link", linkname: join(outside, "kept") }],
  "a device": () => [{ name: "disk", type: "block-device" }],
};

test.for(Object.keys(ESCAPES))("an archive with %s is refused, and nothing lands outside", async (kind) => {
  const { into, outside, untouched } = places();
  await expect(unpackInto(into, archiveOf(...ESCAPES[kind](outside)))).rejects.toThrow();
  untouched();
});

test("a file replaces a link or a hard link that was there, and loses its set-user-id bit", async () => {
  const { into, outside, untouched } = places();
  fs.symlinkSync(join(outside, "kept"), join(into, "soft"));
  fs.linkSync(join(outside, "kept"), join(into, "hard"));
  await unpackInto(into, archiveOf({ name: "soft", mode: 0o4755 }, { name: "hard" }));
  expect([fs.lstatSync(join(into, "soft")).mode, fs.readFileSync(join(into, "hard"), "utf8")]).toEqual([0o100755, "x"]);
  untouched();
});

test.skipIf(process.platform !== "linux")("a folder that becomes a link in mid-copy leads nowhere else", async () => {
  const { into, outside, untouched } = places();
  const whole = await buffer(archiveOf({ name: "sub/one" }, { name: "sub/two" }));
  async function* swapping() {
    yield whole.subarray(0, 1024);
    await expect.poll(() => fs.existsSync(join(into, "sub/one"))).toBe(true);
    fs.renameSync(join(into, "sub"), join(into, "moved"));
    fs.symlinkSync(outside, join(into, "sub"));
    yield whole.subarray(1024);
  }
  await unpackInto(into, swapping());
  expect(fs.readdirSync(join(into, "moved"))).toEqual(["one", "two"]);
  untouched();
});

test("the limits count bytes, and folders that have no entry of their own", async () => {
  const { into } = places();
  const two = () => archiveOf({ name: "a", content: "123" }, { name: "b/c/d", content: "456" });
  await expect(unpackInto(into, two(), { maxBytes: 5 })).rejects.toThrow(/maxBytes \(5\)/);
  await expect(unpackInto(into, two(), { maxEntries: 3 })).rejects.toThrow(/maxEntries \(3\)/);
  expect(fs.readdirSync(into)).toEqual(["a"]);
  await unpackInto(into, two(), { maxBytes: 6, maxEntries: 4 });
});

test("an archive that breaks off leaves the old file, and no draft", async () => {
  const { into } = places();
  fs.writeFileSync(join(into, "file"), "old");
  const whole = await buffer(archiveOf({ name: "file", content: "n".repeat(5000) }));
  await expect(unpackInto(into, [whole.subarray(0, 2000)])).rejects.toThrow(/Unexpected end/);
  expect([fs.readdirSync(into), fs.readFileSync(join(into, "file"), "utf8")]).toEqual([["file"], "old"]);
});

test("the system's tar reads what is packed, and its own archives are unpacked", async () => {
  const { into, outside } = places();
  execFileSync("mkfifo", [join(outside, "fifo")]);
  fs.writeFileSync(join(outside, "empty"), "");
  const listed = execFileSync("tar", ["-tf", "-"], { input: await buffer(packFolder(outside)), encoding: "utf8" });
  expect(listed).toBe("./\n./empty\n./kept\n");
  await unpackInto(into, [execFileSync("tar", ["-cf", "-", "-C", outside, "kept"])]);
  expect(fs.readFileSync(join(into, "kept"), "utf8")).toBe("kept");
});

test.skipIf(process.platform !== "linux")("a name that is not UTF-8 is an error, not a missing file", async () => {
  const { into } = places();
  fs.writeFileSync(Buffer.from(`${into}/caf\xe9`, "latin1"), "");
  await expect(buffer(packFolder(into))).rejects.toThrow(/not UTF-8: rename it/);
});

test("a link among a location's names is never followed, however late it appears", async () => {
  const { into, outside, untouched } = places();
  const at = (...names) => ({ root: into, names });
  async function* late() {
    fs.symlinkSync(outside, join(into, "late"));
    yield* packFolder(outside);
  }
  const refused = /ENOTDIR|ELOOP/;
  await expect(unpackInto(at("late", "new"), late())).rejects.toThrow(refused);
  await expect(saveFile(at("late", "kept"), { mode: 0o600, mtime: new Date() }, [])).rejects.toThrow(refused);
  await expect(buffer(packFolder(at("late")))).rejects.toThrow(refused);
  expect(() => openFile(at("late", "kept"))).toThrow(refused);
  untouched();
});
