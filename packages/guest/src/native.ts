import { constants } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { type Library, Spawner } from "./spawner.ts";

// The two addons' own interfaces. They are not their packages' public ones, so package.json pins both versions.

export interface Koffi {
  load(library: null): Library;
}

export interface Pty {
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

const descriptorOf = (socket: Socket): number => (socket as Socket & { _handle: { fd: number } })._handle.fd;

export function loadAddon<T>(path: string): T {
  const addon = { exports: {} };
  process.dlopen(addon, path);
  return addon.exports as T;
}

/**
 * The system calls that Node does not offer. Node gives a child socket pairs, on which `> /dev/stdout` fails, so
 * commands get real pipes from here. The addons are loaded without their wrappers, which add start-up time, and in
 * node-pty's case add variables and drop output.
 */
export class Native {
  readonly spawner: Spawner;
  readonly pty: Pty;
  readonly ptyHelper: string;
  readonly #libc: Library;
  readonly #pipe: (fds: Int32Array) => number;
  readonly #dup: (fd: number) => number;
  readonly #tcgetattr: (fd: number, termios: Uint32Array) => number;
  readonly #fcntl: (fd: number, command: number, type: "int", value: number) => number;

  constructor(koffiPath: string, ptyPath: string) {
    const libc = loadAddon<Koffi>(koffiPath).load(null);
    this.#libc = libc;
    this.#pipe = libc.func("int pipe(int *fds)");
    this.#dup = libc.func("int dup(int fd)");
    this.#fcntl = libc.func("int fcntl(int fd, int command, ...)");
    this.#tcgetattr = libc.func("int tcgetattr(int fd, void *termios)");
    this.spawner = new Spawner(libc);
    this.pty = loadAddon<Pty>(ptyPath);
    this.ptyHelper = join(ptyPath, "../spawn-helper");
  }

  /** On Linux: no process of this user can trace this one from now on, or open what /proc has of it. */
  shield(): void {
    const prctl = this.#libc.func<(option: number, value: number) => number>("int prctl(int, long)");
    if (prctl(PR_SET_DUMPABLE, 0) !== 0) throw new Error("it cannot keep commands from tracing it");
  }

  /** On Linux: the process that connected a unix socket, or 0 for one that this process cannot see. */
  peerOf(socket: Socket): number {
    const getsockopt = this.#libc.func<(...args: unknown[]) => number>("int getsockopt(int, int, int, void *, void *)");
    const credentials = new Int32Array(3);
    getsockopt(descriptorOf(socket), SOL_SOCKET, SO_PEERCRED, credentials, Uint32Array.of(credentials.byteLength));
    return credentials[0] as number;
  }

  /** On Linux: lets a socket take a whole window at once, as far as the system allows. */
  widenSocket(socket: Socket, bytes: number): void {
    const setsockopt = this.#libc.func<(...args: unknown[]) => number>("int setsockopt(int, int, int, void *, int)");
    setsockopt(descriptorOf(socket), SOL_SOCKET, SO_SNDBUF, Int32Array.of(bytes), Int32Array.BYTES_PER_ELEMENT);
  }

  pipe(): { read: number; write: number } {
    const fds = new Int32Array(2);
    if (this.#pipe(fds) !== 0) throw new Error("no file descriptor is left for a pipe");
    return { read: this.keepFromChildren(fds[0] as number), write: this.keepFromChildren(fds[1] as number) };
  }

  /** Fewer, larger reads for a pipe that has turned out to be busy. Only Linux has this; elsewhere it fails quietly. */
  widen(fd: number, bytes: number): void {
    this.#fcntl(fd, F_SETPIPE_SZ, "int", bytes);
  }

  isCooked(terminal: number): boolean {
    const termios = new Uint32Array(32);
    return this.#tcgetattr(terminal, termios) === 0 && ((termios[LOCAL_FLAGS] as number) & COOKED) === COOKED;
  }

  duplicate(fd: number): number {
    const copy = this.#dup(fd);
    if (copy < 0) throw new Error("no file descriptor is left");
    return this.keepFromChildren(copy);
  }

  keepFromChildren(fd: number): number {
    this.#fcntl(fd, F_SETFD, "int", FD_CLOEXEC);
    return fd;
  }

  setBlocking(fd: number, blocking: boolean): number {
    this.#fcntl(fd, F_SETFL, "int", blocking ? 0 : constants.O_NONBLOCK);
    return fd;
  }
}
