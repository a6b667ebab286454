import { closeSync, openSync } from "node:fs";
import { codeOf, PosternError, quote, type Spawn, type Stream, type TerminalSize } from "@postern/protocol";
import type { Command } from "./command.ts";
import { type Input, pipeInput, terminalInput } from "./input.ts";
import { duplicate, keepFromChildren, PTY_HELPER, pipe, pty, setBlocking } from "./native.ts";
import type { Spawner } from "./spawner.ts";
import { withSuspension } from "./suspension.ts";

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

type Exited = (code: number) => void;

function onTerminal(command: Command, size: TerminalSize, { jobControl }: Spawn, onExit: Exited): Child {
  const { file, args, env, cwd } = command;
  const exited = (code: number, signal: number) => onExit(signal ? 128 + signal : code);
  const {
    fd,
    pid,
    pty: device,
  } = pty.fork(file, args, env, cwd, size.cols, size.rows, -1, -1, true, PTY_HELPER, exited);
  keepFromChildren(fd);
  const input = terminalInput(fd);
  return {
    pid,
    sources: [{ fd, stream: "stdout", terminal: true }],
    input: jobControl ? withSuspension(input, { pid, device, fd }) : input,
    resize: ({ cols, rows }) => pty.resize(fd, cols, rows),
  };
}

function outputs({ plain, mergeStderr }: Spawn): { sources: Source[]; childEnds: number[] } {
  if (plain) {
    const { master, slave } = pty.open(PLAIN_SIZE.cols, PLAIN_SIZE.rows);
    const sources: Source[] = [{ fd: keepFromChildren(master), stream: "stdout", terminal: true }];
    return { sources, childEnds: [keepFromChildren(setBlocking(slave, true)), duplicate(slave)] };
  }
  if (mergeStderr) {
    const { read, write } = pipe();
    return { sources: [{ fd: read, stream: "stdout", terminal: false }], childEnds: [write, duplicate(write)] };
  }
  const [out, err] = [pipe(), pipe()];
  const sources: Source[] = [
    { fd: out.read, stream: "stdout", terminal: false },
    { fd: err.read, stream: "stderr", terminal: false },
  ];
  return { sources, childEnds: [out.write, err.write] };
}

function onPipes(command: Command, request: Spawn, spawner: Spawner, onExit: Exited): Child {
  const stdin = request.stdin ? pipe() : undefined;
  const { sources, childEnds } = outputs(request);
  const stdio = [stdin?.read ?? openSync("/dev/null", "r"), ...childEnds];
  try {
    const pid = spawner.start(command, stdio, onExit);
    return { pid, sources, input: stdin && pipeInput(stdin.write) };
  } catch (error) {
    for (const { fd } of sources) closeSync(fd);
    if (stdin) closeSync(stdin.write);
    throw error;
  } finally {
    for (const fd of stdio) closeSync(fd);
  }
}

/** Throws `spawn_failed`. `onExit` is never called before this returns. */
export function startChild(command: Command, request: Spawn, spawner: Spawner, onExit: Exited): Child {
  try {
    return request.terminal
      ? onTerminal(command, request.terminal, request, onExit)
      : onPipes(command, request, spawner, onExit);
  } catch (error) {
    throw spawnFailure(command, error);
  }
}
