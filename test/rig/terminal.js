import { spawn } from "@lydell/node-pty";
import xterm from "@xterm/headless";
import { cleanEnv } from "./programs.js";
import { until } from "./scratch.js";

/** A real pseudo-terminal with a program on it, and an emulator that shows what a person would see. */
export function openTerminal(cleanup, [file, ...args], { cols = 100, rows = 28, env = {}, cwd } = {}) {
  const pty = spawn(file, args, { cols, rows, cwd, name: "xterm-256color", env: cleanEnv(env) });
  const emulator = new xterm.Terminal({ cols, rows, allowProposedApi: true });
  let exited = false;
  const terminal = {
    emulator,
    pid: pty.pid,
    /** Everything that was written to it. */
    raw: "",
    ended: new Promise((resolve) => {
      pty.onExit(({ exitCode, signal }) => {
        exited = true;
        resolve(signal ? 128 + signal : exitCode);
      });
    }),
    type: (text) => pty.write(text),
    resize(newCols, newRows) {
      emulator.resize(newCols, newRows);
      pty.resize(newCols, newRows);
    },
    screen() {
      const { active } = emulator.buffer;
      return Array.from({ length: active.length }, (_, y) => active.getLine(y).translateToString(true)).join("\n");
    },
    async shows(pattern) {
      const found = () =>
        typeof pattern === "string" ? terminal.screen().includes(pattern) : pattern.test(terminal.screen());
      await until(found).catch(() => {
        throw new Error(`the terminal never showed ${pattern}:\n${terminal.screen()}`);
      });
    },
  };
  pty.onData((text) => {
    terminal.raw += text;
    emulator.write(text);
  });
  emulator.onData((reply) => exited || pty.write(reply));
  cleanup.add(() => {
    if (!exited) pty.kill("SIGHUP");
    return terminal.ended;
  });
  return terminal;
}
