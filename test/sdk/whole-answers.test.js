import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { FileError, OutputLimit, TimedOut } from "postern";
import { expect, test } from "vitest";
import { until } from "../rig/scratch.js";
import { failureOf, openOn } from "../rig/sdk.js";
import { newSite } from "../rig/suites.js";

const OVER_64_MIB = 68_000_000;
const prints = (bytes) => String.raw`head -c ${bytes} /dev/zero | tr '\0' x`;
const ended = ({ terminals }) => until(() => terminals.list().every(({ running }) => !running), "the terminals to end");

async function newBox(config = {}) {
  const site = await newSite();
  await site.start([], { warm: 0, ...config });
  const box = await openOn(site);
  return { box, save: (name, ...content) => writeFileSync(join(site.workspace, name), ...content) };
}

async function cutError(call, message) {
  const error = await call.then(
    () => undefined,
    (failure) => failure,
  );
  expect(error).toBeInstanceOf(OutputLimit);
  expect([error.code, error.message]).toEqual(["output_limit", expect.stringMatching(message)]);
  return error.result;
}

test("a command, the shell, a job and a terminal give all of a long output", async () => {
  const { box } = await newBox();
  const bytes = 20_000_000;
  const run = await box.commands.run(prints(bytes));
  expect([run.stdout.length, run.exitCode, run.truncated]).toEqual([bytes, 0, false]);
  expect((await box.shell.run(prints(bytes))).output.length).toBe(bytes);
  const id = await box.jobs.start(prints(bytes));
  expect((await box.jobs.collect(id, { waitMs: 80_000 })).stdout.length).toBe(bytes);
  await box.terminals.open("long", prints(2_000_000));
  await ended(box);
  expect(await box.terminals.read("long", { maxBytes: 5 })).toBe("xxxxx");
  expect((await box.terminals.close("long")).length).toBe(1_999_995);
});

test("more than an answer holds is an error, which has the exit code, and the sandbox goes on", async () => {
  const { box } = await newBox();
  const script = `${prints(OVER_64_MIB)}; (exit 3)`;
  const wayOut = /over 64 MiB.*maxOutputBytes/;
  expect((await cutError(box.commands.run(script), wayOut)).exitCode).toBe(3);
  expect(
    (await cutError(box.commands.run(`${prints(OVER_64_MIB)} >&2`, { encoding: "bytes" }), /stderr/)).exitCode,
  ).toBe(0);
  expect((await cutError((await box.commands.spawn(script)).wait(), wayOut)).exitCode).toBe(3);
  expect((await cutError(box.shell.run(`kept=yes; ${script}`), wayOut)).exitCode).toBe(3);
  expect((await box.shell.run("echo $kept")).output).toBe("yes\n");
  const id = await box.jobs.start(script);
  expect((await cutError(box.jobs.collect(id, { waitMs: 80_000 }), wayOut)).exitCode).toBe(3);
  expect(await box.jobs.collect(id)).toMatchObject({ status: "exited", stdout: "" });
});

test("onEvent streams any size, and only reading the cut stream from the result throws", async () => {
  const { box } = await newBox();
  let seen = 0;
  const onEvent = ({ type, data }) => {
    if (type === "stdout") seen += data.length;
  };
  const result = await box.commands.run(`${prints(OVER_64_MIB)}; echo done >&2`, { onEvent });
  expect([seen, result.exitCode, result.stderr]).toEqual([OVER_64_MIB, 0, "done\n"]);
  expect(() => result.stdout).toThrow(OutputLimit);
});

test("the host's limit on output is an error everywhere, unless a cut was asked for", async () => {
  const { box } = await newBox({ limits: { runOutputBytes: 1000 } });
  const limit = /limits\.runOutputBytes/;
  expect(await cutError(box.commands.run("yes"), limit)).toMatchObject({ exitCode: 125, stdout: "y\n".repeat(500) });
  await cutError(box.commands.run("yes", { onEvent() {} }), limit);
  await cutError(box.shell.run("yes"), limit);
  await cutError(box.jobs.collect(await box.jobs.start("yes"), { waitMs: 80_000 }), limit);
  await box.terminals.open("whole", "yes");
  await box.terminals.open("cut", "yes", { maxOutputBytes: 5000 });
  await ended(box);
  await cutError(box.terminals.read("whole"), limit);
  expect(await box.terminals.read("whole")).toBe(null);

  const cut = { maxOutputBytes: 5000 };
  expect(await box.terminals.read("cut")).toMatch(/the rest is left out: .*runOutputBytes/);
  expect(await box.commands.run("yes", cut)).toMatchObject({ stoppedBy: "output_limit", truncated: true });
  expect(await box.shell.run("yes", cut)).toMatchObject({ exitCode: 125, truncated: true });
  const id = await box.jobs.start("yes", cut);
  expect(await box.jobs.collect(id, { waitMs: 80_000 })).toMatchObject({ status: "stopped", truncated: true });
});

test("a search gives all of its matches or fails, unless the caller set the limit that cut it", async () => {
  const { box, save } = await newBox();
  save("some", "x\n".repeat(5000));
  save("many", "x\n".repeat(100_001));
  save("slow", `${"a".repeat(120)}!\n`);
  const slow = failureOf(box.files.grep("^(a+)+$", { path: "slow", limit: 5 }));
  const some = await box.files.grep("x", { path: "some" });
  expect([some.matches.length, some.truncated]).toEqual([5000, false]);
  expect((await failureOf(box.files.grep("x", { path: "many", timeoutMs: 80_000 }))).code).toBe("too_large");
  expect(await slow).toBeInstanceOf(TimedOut);
});

test("reading text that is not UTF-8 names the cause and the way to its bytes", async () => {
  const { box, save } = await newBox();
  const wide = (text) => Buffer.from(text, "utf16le");
  for (const [content, cause] of [
    [wide("\ufeffhello"), "UTF-16"],
    [wide("\ufeff日本語").swap16(), "UTF-16"],
    [wide("no byte order mark"), "UTF-16"],
    [wide("без метки"), "UTF-16"],
    [Buffer.from("caf\xe9", "latin1"), "Latin-1"],
    [Buffer.from("89504e470d0a1a0a0000000d49484452", "hex"), "binary"],
  ]) {
    save("file", content);
    const error = await failureOf(box.files.read("file"));
    expect(error).toBeInstanceOf(FileError);
    expect([error.code, error.message]).toEqual(["not_utf8", expect.stringMatching(`${cause}.*encoding: "bytes"`)]);
    expect(await box.files.read("file", { encoding: "bytes" })).toEqual(content);
  }
  for (const text of ["", "\ufeffwith a mark", "A=1\0BC=2\0", "\ufffd"]) {
    save("file", text);
    expect(await box.files.read("file")).toBe(text);
  }
});

test("ranges of text that cut through characters add up to the text", async () => {
  const { box, save } = await newBox();
  const text = "aé€😀€éa";
  save("file", text);
  for (const length of [1, 2, 5]) {
    let joined = "";
    for (let offset = 0; offset < Buffer.byteLength(text); offset += length) {
      joined += await box.files.read("file", { offset, length, maxBytes: length });
    }
    expect(joined).toBe(text);
  }
});
