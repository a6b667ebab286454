import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { findProgram, REPOSITORY } from "../rig/programs.js";
import { newSite, testCleanup } from "../rig/suites.js";
import { openTerminal } from "../rig/terminal.js";

const example = (name) => join(REPOSITORY, "examples", name);

async function servedMailbox() {
  const site = await newSite();
  await site.start(["--keep"]);
  return site.mailbox;
}

test("the shell launcher never reads an old answer, even as root, whose mv does not fail at a seal", async () => {
  const mailbox = await servedMailbox();
  // Faster than host.json changes, so that each starts from a number that is used, and whose .ctl is gone.
  for (const word of ["one", "two", "three"]) {
    const { stdout } = await execa(example("launch.sh"), [mailbox, JSON.stringify({ argv: ["echo", word] })]);
    expect(stdout).toBe(word);
    for (const name of readdirSync(mailbox)) if (name.endsWith(".ctl")) rmSync(join(mailbox, name));
  }
});

test.skipIf(!findProgram("python3"))("the Python launcher gives a terminal only text and colours", async () => {
  const script = String.raw`printf '\033]52;c;aGk=\007\302\235 \033[3'; sleep 0.1; printf '1mred \303\251'`;
  const args = [example("launch.py"), "--mailbox", await servedMailbox(), "sh", "-c", script];
  const terminal = openTerminal(testCleanup(), ["python3", ...args]);
  await terminal.shows("red é");
  expect(terminal.raw).toBe("]52;c;aGk=\x07 \x1b[31mred é");
  expect((await execa("python3", args, { stdin: "ignore" })).stdout).toBe("\x1b]52;c;aGk=\x07\x9d \x1b[31mred é");
});

test.skipIf(!findProgram("python3"))(
  "the Python launcher exits 125 with a line when it cannot store stdin",
  async () => {
    const words = ["python3", example("launch.py"), "--mailbox", await servedMailbox(), "wc", "-c"];
    const options = { input: Buffer.alloc(1e6), reject: false };
    const ran = await execa("sh", ["-c", 'ulimit -f 64; exec "$@"', "sh", ...words], options);
    expect(ran).toMatchObject({ exitCode: 125, stdout: "" });
    // An abort that comes before the start has a line of its own.
    expect(ran.stderr).toMatch(/^(postern: .*aborted.*\n)?postern: stdin could not be passed on: .*File too large$/);
  },
);
