import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { noBusybox, noDocker, unless } from "../rig/engines.js";
import { CLI, cleanEnv, findProgram } from "../rig/programs.js";
import { until } from "../rig/scratch.js";
import { newSite, skipAll, testCleanup } from "../rig/suites.js";
import { openTerminal } from "../rig/terminal.js";

skipAll(noDocker());

const interactive = (script) => ({ argv: ["sh", "-c", script], interactive: true });
const CHECKED = 'before=$(stty -g); "$@"; echo "exit $?"; [ "$before" = "$(stty -g)" ] && echo cooked; read _';

test("interactive runs take the watcher's own terminal in turn, and hand it back restored", async () => {
  const site = await newSite("docker");
  const terminal = openTerminal(testCleanup(), ["sh", "-c", CHECKED, "-", process.execPath, CLI, ...site.watchArgs()]);
  await until(() => site.host()?.state === "ready");
  const first = site.send(
    interactive("stty size; trap 'stty size' WINCH; trap 'exit 5' INT; echo one-up; while :; do sleep 0.1; done"),
  );
  const second = site.send(
    interactive(String.raw`printf '\033[?1049htwo-%s\n' up; read word; echo "[$word]"; sleep 600`),
  );
  await terminal.shows(/^28 100\none-up/m);
  expect((await site.ask({ argv: ["true"] })).exit).toBe(0);
  expect(site.has(`req-${second}.out`)).toBe(false);
  terminal.resize(90, 20);
  await terminal.shows("20 90");
  terminal.type("\x03");
  expect(await site.answer(first)).toMatchObject({ exit: 5, out: expect.stringContaining("28 100\r\n") });

  await terminal.shows("two-up");
  terminal.type("typed\r");
  await terminal.shows("[typed]");
  await site.cli(["done", "4"]);
  await terminal.shows("exit 4\ncooked");
  expect(terminal.emulator.buffer.active.type).toBe("normal");
});

test("a watcher in a shell's background refuses its terminal, and is not suspended", async () => {
  const site = await newSite("docker");
  const job = ["bash", "-mc", '"$@" & wait; read _', "-", process.execPath, CLI, ...site.watchArgs()];
  openTerminal(testCleanup(), job);
  await until(() => site.host()?.state === "ready");
  expect(await site.ask(interactive("true"))).toMatchObject({ exit: 125, error: "unsupported" });
  await site.cli(["done"]);
  expect(site.host().state).toBe("stopped");
});

test("Ctrl-C withdraws a terminal run that still waits", async () => {
  const site = await newSite("docker");
  await site.start(["--concurrency", "1"]);
  await site.printed(site.send({ op: "open" }), "ready");
  const terminal = openTerminal(testCleanup(), [
    process.execPath,
    CLI,
    "launch",
    "--mailbox",
    site.mailbox,
    "-t",
    "true",
  ]);
  // By its first renewal the launcher has set up all that it will.
  await until(() => site.read("req-1.ctl")?.includes("renew"));
  terminal.type("\x03");
  expect([await terminal.ended, site.read("req-1.exit")]).toEqual([125, "125\n"]);
});

test("a launcher whose watcher dies restores its terminal", async () => {
  const site = await newSite("docker");
  await site.start();
  const launch = [process.execPath, CLI, "launch", "--mailbox", site.mailbox, "-t"];
  const script = String.raw`printf '\033[?1049h\033[?1002hdrawn\033['; sleep 600`;
  const terminal = openTerminal(testCleanup(), ["sh", "-c", CHECKED, "-", ...launch, "sh", "-c", script]);
  await terminal.shows("drawn");
  await site.watcher.stop("SIGKILL");
  await terminal.shows(/no watcher.*exit 125\ncooked/s);
  expect([terminal.emulator.buffer.active.type, terminal.emulator.modes.mouseTrackingMode]).toEqual(["normal", "none"]);
});

test("a detached terminal is rejoined at the visitor's size, and left with Ctrl-]", async () => {
  const site = await newSite("docker");
  await site.start();
  const n = (await site.launch(["--detach", "-t", "-e", "PS1=ready>", "sh"])).stdout.trim();
  const attach = () => openTerminal(testCleanup(), [process.execPath, CLI, "attach", "--mailbox", site.mailbox, n]);
  const first = attach();
  await first.shows("ready>");
  first.type("kept=7; stty size\r");
  await first.shows("28 100");
  first.type("\x1d");
  expect(await first.ended).toBe(0);
  const second = attach();
  await second.shows("28 100");
  second.type("exit $kept\r");
  expect(await second.ended).toBe(7);
});

test("a shell with job control, and vi, work in tmux", async ({ skip }) => {
  const reason = unless(findProgram("tmux"), "tmux is not installed") ?? noBusybox();
  skip(Boolean(reason), reason);
  const site = await newSite("busybox");
  await site.start();
  const tmux = (...args) =>
    execa("tmux", ["-S", join(site.dir, "tmux"), ...args], { env: cleanEnv(), extendEnv: false });
  const shows = (text) => until(async () => (await tmux("capture-pane", "-p")).stdout.includes(text), text);
  const launch = [process.execPath, CLI, "launch", "--mailbox", site.mailbox, "-t", "-e", "PS1=inside>", "sh"];
  await tmux("-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "20", ...launch);
  testCleanup().add(() => tmux("kill-server").catch(() => {}));
  await shows("inside>");
  await tmux("send-keys", "sh -c 'echo a$((1+1))z; exec sleep 600'", "Enter");
  await shows("a2z");
  await tmux("send-keys", "C-z");
  await shows("Stopped");
  await tmux("send-keys", "kill -9 %1; vi note.txt", "Enter");
  await shows("~\n~\n~");
  await tmux("send-keys", "iwritten in vi", "Escape");
  await shows("- note.txt [Modified]");
  await tmux("send-keys", ":wq", "Enter");
  await shows("inside>");
  await tmux("send-keys", "exit 3", "Enter");
  await until(() => site.read("req-0.exit") === "3\n");
  expect(readFileSync(join(site.workspace, "note.txt"), "utf8")).toBe("written in vi\n");
});
