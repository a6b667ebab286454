import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import type { Command } from "./command.ts";
import { libc } from "./native.ts";

// Larger than the C library's opaque structures on any platform.
const STRUCTURE_BYTES = 512;
const SET_SIGNAL_DEFAULTS = 0x04;
const SET_SIGNAL_MASK = 0x08;
const SET_SESSION = process.platform === "darwin" ? 0x400 : 0x80;
const WNOHANG = 1;
const RLIMIT_LOCKS = 10;
const RLIM_INFINITY = 2n ** 64n - 1n;

/**
 * Starts and reaps processes through the C library. Node's own spawn copies the guest's page tables first, which takes
 * longer than a short command runs, and reports death by a real-time signal as exit 0.
 */
export class Spawner {
  readonly #children = new Map<number, (code: number) => void>();
  readonly #attributes = Buffer.alloc(STRUCTURE_BYTES);

  constructor() {
    libc.posix_spawnattr_init(this.#attributes);
    libc.posix_spawnattr_setsigdefault(this.#attributes, Buffer.alloc(STRUCTURE_BYTES, 0xff));
    libc.posix_spawnattr_setsigmask(this.#attributes, Buffer.alloc(STRUCTURE_BYTES));
    libc.posix_spawnattr_setflags(this.#attributes, SET_SIGNAL_DEFAULTS | SET_SIGNAL_MASK | SET_SESSION);
    process.on("SIGCHLD", () => this.#reap());
  }

  /**
   * Marks the next children, and all that descends from them, in a way that lasts through `setsid` and an empty
   * environment. The mark is their limit on file locks, which Linux shows in /proc and does not enforce.
   */
  markChildren(mark: number): void {
    if (process.platform === "linux") libc.setrlimit(RLIMIT_LOCKS, BigUint64Array.of(BigInt(mark), RLIM_INFINITY));
  }

  /** Returns the id of a new session's leader, whose streams are `stdio`. Throws an error with the system's `code`. */
  start({ path, file, args, env, cwd }: Command, stdio: number[], exited: (code: number) => void): number {
    const actions = Buffer.alloc(STRUCTURE_BYTES);
    const pid = new Int32Array(1);
    const attempt = (program: string, words: string[]) =>
      libc.posix_spawn(pid, program, actions, this.#attributes, [...words, null], [...env, null]);
    // Older C libraries have no action for this. The guest itself uses only absolute paths.
    process.chdir(cwd);
    libc.posix_spawn_file_actions_init(actions);
    for (const [target, fd] of stdio.entries()) libc.posix_spawn_file_actions_adddup2(actions, fd, target);
    let errno = attempt(path, [file, ...args]);
    // A script with no #! line is the shell's, as with execvp.
    if (errno === constants.errno.ENOEXEC) errno = attempt("/bin/sh", ["sh", path, ...args]);
    libc.posix_spawn_file_actions_destroy(actions);
    process.chdir("/");
    if (errno !== 0) throw Object.assign(new Error(getSystemErrorName(-errno)), { code: getSystemErrorName(-errno) });
    this.#children.set(pid[0] as number, exited);
    return pid[0] as number;
  }

  #reap(): void {
    const status = new Int32Array(1);
    for (const [pid, exited] of this.#children) {
      if (libc.waitpid(pid, status, WNOHANG) !== pid) continue;
      this.#children.delete(pid);
      const [word = 0] = status;
      exited(word & 0x7f ? 128 + (word & 0x7f) : (word >> 8) & 0xff);
    }
  }
}
