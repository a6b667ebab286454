import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { LOCAL, User } from "../named/user.js";
import { CLI, cleanEnv, findProgram } from "../rig/programs.js";
import { scratch, until } from "../rig/scratch.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";

skipAll(findProgram("tmux") ? undefined : "tmux is not installed");

const COPY = `\x1b]52;c;${btoa("copied")}\x07`;
/** Copies on both streams, the second time in two writes, and then shows that colours still pass. */
const PROGRAM = String.raw`printf '${COPY}'; printf '\033]5' >&2; sleep 0.1; printf '2;c;c3BsaXQ=\033\\' >&2
printf '\033[31m%s\033[0m\n' finished`;
const SH = ["sh", "-c", PROGRAM];

/** A tmux server of the test's own. Its paste buffers are the clipboard, which programs may set. */
async function openTmux(args, { cwd = "/", env = {} } = {}) {
  const folder = scratch(testCleanup());
  const config = join(folder, "tmux.conf");
  writeFileSync(config, "set -s set-clipboard on\n");
  const own = ["-u", "-S", join(folder, "socket"), "-f", config];
  const tmux = async (...words) =>
    (await execa("tmux", [...own, ...words], { env: cleanEnv(env), extendEnv: false })).stdout;
  const pane = ["sh", "-c", '"$@"; echo "exit $?"; read _', "-", process.execPath, CLI, ...args];
  await tmux("new-session", "-d", "-x", "200", "-y", "50", "-c", cwd, ...pane);
  testCleanup().add(() => tmux("kill-server"));
  const capture = (...flags) => tmux("capture-pane", "-p", ...flags, "-S", "-");
  return {
    screen: capture,
    colouredScreen: () => capture("-e"),
    shows: (text) => expect.poll(capture).toContain(text),
    copies: async () => (await tmux("list-buffers", "-F", "#{buffer_sample}")).split("\n").filter(Boolean).sort(),
  };
}

async function expectCopies(args, options, allowed) {
  const tmux = await openTmux(args, options);
  await tmux.shows("exit ");
  const screen = await tmux.colouredScreen();
  expect(screen).toContain("exit 0");
  expect(screen).toContain("\x1b[31mfinished");
  expect(await tmux.copies()).toEqual(allowed ? ["copied", "split"] : []);
  expect(screen.includes("which --clipboard allows")).toBe(!allowed);
}

const BOTH = [
  ["untouched", []],
  ["set, with --clipboard,", ["--clipboard"]],
];

test.for(BOTH)("the clipboard is %s by launch and attach", async ([, flags]) => {
  const site = await newSite();
  await site.start([], { warm: 0 });
  const options = ["--mailbox", site.mailbox, ...flags];
  for (const mode of [[], ["-t"]]) await expectCopies(["launch", ...options, ...mode, ...SH], {}, flags.length > 0);
  const n = site.send({ argv: SH });
  await expectCopies(["attach", ...options, String(n)], {}, flags.length > 0);
});

test.for(BOTH)("the clipboard is %s by run, a named run, exec and attach", async ([, flags]) => {
  const user = new User();
  const check = (args) => expectCopies(args, { cwd: user.work, env: user.env }, flags.length > 0);
  for (const mode of [[], ["--no-tty"], ["--name", "near"]]) await check(["run", ...LOCAL, ...flags, ...mode, ...SH]);
  await user.run([...LOCAL, "-d", "--name", "idle", "sleep", "600"]);
  await check(["exec", ...flags, "idle", ...SH]);
  await user.run([...LOCAL, "-d", "--name", "far", ...SH]);
  await check(["attach", ...flags, "far"]);
});

test("the clipboard is untouched by the console, the watcher's own terminal and the log", async () => {
  const site = await newSite();
  const watcher = await openTmux(site.watchArgs(), { env: site.env });
  await until(() => site.host()?.state === "ready");
  await site.ask({ argv: SH });
  await site.ask({ argv: SH, interactive: true });
  await site.cli(["done"]);
  await watcher.shows("\nexit 0");
  expect((await watcher.screen()).match(/finished$/gm)).toHaveLength(2);
  expect(await watcher.copies()).toEqual([]);
  for (const flags of [[], ["--json"], ["--cast", "1"]]) {
    const log = await openTmux(["log", "--state", site.state, ...flags, "last"]);
    await log.shows("\nexit 0");
    expect(await log.copies()).toEqual([]);
  }
});

test("a pipe gets the exact bytes", async () => {
  const site = await newSite();
  await site.start([], { warm: 0 });
  expect(await site.launch(SH)).toMatchObject({
    stdout: `${COPY}\x1b[31mfinished\x1b[0m\n`,
    stderr: "\x1b]52;c;c3BsaXQ=\x1b\\",
  });
});
