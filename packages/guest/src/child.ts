import { spawn } from "node:child_process";
import { closeSync } from "node:fs";
import { constants } from "node:os";
import { codeOf, PosternError } from "@postern/protocol/errors";
import type { Spawn, TerminalSize } from "@postern/protocol/guest-messages";
import type { Stream } from "@postern/protocol/multiplexer";
import { quote } from "@postern/protocol/printable";
import type { Command } from "./command.ts";
import { type Input, pipeInput, terminalInput } from "./input.ts";
import type { Native } from "./native.ts";

/** A descriptor that the child writes to. Its reader closes it. */
export interface Source {
  fd: number;
  stream: Stream;
  terminal: boolean;
}

/** A process that leads a session and a process group of its own. */
export interface Child {
  pid: number;
  sources: Source[];
  input: Input | undefined;
  resize?(size: TerminalSize): void;
}

const PLAIN_SIZE = { cols: 80, rows: 24 };

const CAUSES: Record<string, string> = {
  ENOENT: "its interpreter or loader is not in the image",
  EACCES: "it is not executable",
  E2BIG: "argv and env are too large for the kernel: pass large data on stdin",
  EAGAIN: "the sandbox is at limits.processes",
};

const spawnFailure = (command: Command, error: unknown): PosternError =>
  new PosternError("spawn_failed", `${quote(command.file)} could not start: ${CAUSES[codeOf(error) ?? ""] ?? error}`);

export interface Ends {
  exited(code: number): void;
  failed(error: PosternError): void;
}

function onTerminal(command: Command, size: TerminalSize, native: Native, ends: Ends): Child {
  const { file, args, cwd } = command;
  const env = Object.entries(command.env).map(([name, value]) => `${name}=${value}`);
  const exited = (code: number, signal: number) => ends.exited(signal ? 128 + signal : code);
  const { fd, pid } = native.pty.fork(
    file,
    args,
    env,
    cwd,
    size.cols,
    size.rows,
    -1,
    -1,
    true,
    native.ptyHelper,
    exited,
  );
  native.keepFromChildren(fd);
  return {
    pid,
    sources: [{ fd, stream: "stdout", terminal: true }],
    input: terminalInput(fd),
    resize: ({ cols, rows }) => native.pty.resize(fd, cols, rows),
  };
}

function outputs(plain: boolean | undefined, native: Native): { sources: Source[]; childEnds: number[] } {
  if (plain) {
    const { master, slave } = native.pty.open(PLAIN_SIZE.cols, PLAIN_SIZE.rows);
    const sources: Source[] = [{ fd: native.keepFromChildren(master), stream: "stdout", terminal: true }];
    return { sources, childEnds: [native.keepFromChildren(slave), native.duplicate(slave)] };
  }
  const [out, err] = [native.pipe(), native.pipe()];
  const sources: Source[] = [
    { fd: out.read, stream: "stdout", terminal: false },
    { fd: err.read, stream: "stderr", terminal: false },
  ];
  return { sources, childEnds: [out.write, err.write] };
}

function onPipes(command: Command, request: Spawn, native: Native, ends: Ends): Child | undefined {
  const stdin = request.stdin ? native.pipe() : undefined;
  const { sources, childEnds } = outputs(request.plain, native);
  let pid: number | undefined;
  try {
    const { env, cwd } = command;
    pid = spawn(command.file, command.args, {
      env,
      cwd,
      detached: true,
      stdio: [stdin?.read ?? "ignore", ...childEnds],
    })
      .on("error", (error) => ends.failed(spawnFailure(command, error)))
      .on("exit", (code, signal) => ends.exited(signal ? 128 + constants.signals[signal] : (code ?? 0))).pid;
  } finally {
    for (const fd of childEnds) closeSync(fd);
    if (stdin) closeSync(stdin.read);
    if (pid === undefined) {
      for (const { fd } of sources) closeSync(fd);
      if (stdin) closeSync(stdin.write);
    }
  }
  return pid === undefined ? undefined : { pid, sources, input: stdin && pipeInput(stdin.write) };
}

/** Starts the command. Undefined means that it did not start, and `ends.failed` will say why. */
export function startChild(command: Command, request: Spawn, native: Native, ends: Ends): Child | undefined {
  try {
    return request.terminal
      ? onTerminal(command, request.terminal, native, ends)
      : onPipes(command, request, native, ends);
  } catch (error) {
    throw spawnFailure(command, error);
  }
}
