// The system calls that Node does not offer.
import { constants } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { loadAddon, loadLibc } from "./libc.ts";

interface Pty {
  fork(
    file: string,
    args: string[],
    env: string[],
    cwd: string,
    cols: number,
    rows: number,
    uid: number,
    gid: number,
    utf8: boolean,
    helperPath: string,
    onExit: (code: number, signal: number) => void,
  ): { fd: number; pid: number; pty: string };
  open(cols: number, rows: number): { master: number; slave: number };
  resize(fd: number, cols: number, rows: number): void;
}

const F_SETFD = 2;
const F_SETFL = 4;
const F_SETPIPE_SZ = 1031;
const FD_CLOEXEC = 1;
const PR_SET_DUMPABLE = 4;
const SOL_SOCKET = 1;
const SO_SNDBUF = 7;
const SO_PEERCRED = 17;
/** In Linux's `struct termios`: the place of `c_lflag`, and its bits ISIG and ICANON. */
const LOCAL_FLAGS = 3;
const COOKED = 0b11;

const [koffiPath = join(__dirname, "native/koffi.node"), ptyPath = join(__dirname, "native/pty.node")] =
  process.argv.slice(2);

export const libc = loadLibc(koffiPath);
export const pty = loadAddon<Pty>(ptyPath);
export const PTY_HELPER = join(ptyPath, "../spawn-helper");

const descriptorOf = (socket: Socket): number => (socket as Socket & { _handle: { fd: number } })._handle.fd;

/** On Linux: no process of this user can trace this one from now on, or open what /proc has of it. */
export function forbidTracing(): void {
  if (libc.prctl(PR_SET_DUMPABLE, 0) !== 0) throw new Error("it cannot keep commands from tracing it");
}

/** On Linux: the process that connected a unix socket, or 0 for one that this process cannot see. */
export function peerOf(socket: Socket): number {
  const credentials = new Int32Array(3);
  libc.getsockopt(descriptorOf(socket), SOL_SOCKET, SO_PEERCRED, credentials, Uint32Array.of(credentials.byteLength));
  return credentials[0] as number;
}

/** On Linux: lets a socket take a whole window at once, as far as the system allows. */
export function widenSocket(socket: Socket, bytes: number): void {
  libc.setsockopt(descriptorOf(socket), SOL_SOCKET, SO_SNDBUF, Int32Array.of(bytes), Int32Array.BYTES_PER_ELEMENT);
}

/** A real pipe. Node gives a child socket pairs, on which `> /dev/stdout` fails. */
export function pipe(): { read: number; write: number } {
  const fds = new Int32Array(2);
  if (libc.pipe(fds) !== 0) throw new Error("no file descriptor is left for a pipe");
  return { read: keepFromChildren(fds[0] as number), write: keepFromChildren(fds[1] as number) };
}

/** Fewer, larger reads for a pipe that has turned out to be busy. Only Linux has this; elsewhere it fails quietly. */
export function widenPipe(fd: number, bytes: number): void {
  libc.fcntl(fd, F_SETPIPE_SZ, "int", bytes);
}

/** Whether a terminal is in its ordinary mode, where the kernel edits lines and acts on Ctrl-Z. */
export function isCooked(terminal: number): boolean {
  const termios = new Uint32Array(32);
  return libc.tcgetattr(terminal, termios) === 0 && ((termios[LOCAL_FLAGS] as number) & COOKED) === COOKED;
}

export function duplicate(fd: number): number {
  const copy = libc.dup(fd);
  if (copy < 0) throw new Error("no file descriptor is left");
  return keepFromChildren(copy);
}

export function keepFromChildren(fd: number): number {
  libc.fcntl(fd, F_SETFD, "int", FD_CLOEXEC);
  return fd;
}

export function setBlocking(fd: number, blocking: boolean): number {
  libc.fcntl(fd, F_SETFL, "int", blocking ? 0 : constants.O_NONBLOCK);
  return fd;
}
