import { constants } from "node:os";
import { getSystemErrorName } from "node:util";

// Larger than the C library's opaque structures on any platform.
const STRUCTURE_BYTES = 512;
const SET_SIGNAL_DEFAULTS = 0x04;
const SET_SIGNAL_MASK = 0x08;
const SET_SESSION = process.platform === "darwin" ? 0x400 : 0x80;
const WNOHANG = 1;
const RLIMIT_LOCKS = 10;
const RLIM_INFINITY = 2n ** 64n - 1n;

type Call = (...args: unknown[]) => number;

/** The C library, as koffi gives it. */
export interface Library {
  func<T>(prototype: string): T;
}

export interface Program {
  path: string;
  argv: string[];
  /** Each is NAME=VALUE. */
  env: string[];
  cwd: string;
  /** The descriptors that become stdin, stdout and stderr. */
  stdio: number[];
}

/**
 * Starts and reaps processes through the C library. Node's own spawn copies the guest's page tables first, which takes
 * longer than a short command runs, and reports death by a real-time signal as exit 0.
 */
export class Spawner {
  readonly #children = new Map<number, (code: number) => void>();
  readonly #attributes = Buffer.alloc(STRUCTURE_BYTES);
  readonly #init: Call;
  readonly #addDup: Call;
  readonly #destroy: Call;
  readonly #spawn: Call;
  readonly #wait: Call;
  readonly #setLimit: Call;

  constructor(libc: Library) {
    const call = (prototype: string) => libc.func<Call>(`int ${prototype}`);
    this.#init = call("posix_spawn_file_actions_init(void *)");
    this.#addDup = call("posix_spawn_file_actions_adddup2(void *, int, int)");
    this.#destroy = call("posix_spawn_file_actions_destroy(void *)");
    this.#spawn = call("posix_spawn(int *, const char *, void *, void *, const char **, const char **)");
    this.#wait = call("waitpid(int, int *, int)");
    this.#setLimit = call("setrlimit(int, void *)");
    call("posix_spawnattr_init(void *)")(this.#attributes);
    call("posix_spawnattr_setsigdefault(void *, void *)")(this.#attributes, Buffer.alloc(STRUCTURE_BYTES, 0xff));
    call("posix_spawnattr_setsigmask(void *, void *)")(this.#attributes, Buffer.alloc(STRUCTURE_BYTES));
    call("posix_spawnattr_setflags(void *, short)")(
      this.#attributes,
      SET_SIGNAL_DEFAULTS | SET_SIGNAL_MASK | SET_SESSION,
    );
    process.on("SIGCHLD", () => this.#reap());
  }

  /**
   * Marks the next children, and all that descends from them, in a way that lasts through `setsid` and an empty
   * environment. The mark is their limit on file locks, which Linux shows in /proc and does not enforce.
   */
  markChildren(mark: number): void {
    if (process.platform === "linux") this.#setLimit(RLIMIT_LOCKS, BigUint64Array.of(BigInt(mark), RLIM_INFINITY));
  }

  /** Returns the id of a new session's leader. Throws an error with the system's `code`. */
  start({ path, argv, env, cwd, stdio }: Program, exited: (code: number) => void): number {
    const actions = Buffer.alloc(STRUCTURE_BYTES);
    const pid = new Int32Array(1);
    const attempt = (file: string, words: string[]) =>
      this.#spawn(pid, file, actions, this.#attributes, [...words, null], [...env, null]);
    // Older C libraries have no action for this. The guest itself uses only absolute paths.
    process.chdir(cwd);
    this.#init(actions);
    for (const [target, fd] of stdio.entries()) this.#addDup(actions, fd, target);
    let errno = attempt(path, argv);
    // A script with no #! line is the shell's, as with execvp.
    if (errno === constants.errno.ENOEXEC) errno = attempt("/bin/sh", ["sh", path, ...argv.slice(1)]);
    this.#destroy(actions);
    process.chdir("/");
    if (errno !== 0) throw Object.assign(new Error(getSystemErrorName(-errno)), { code: getSystemErrorName(-errno) });
    this.#children.set(pid[0] as number, exited);
    return pid[0] as number;
  }

  #reap(): void {
    const status = new Int32Array(1);
    for (const [pid, exited] of this.#children) {
      if (this.#wait(pid, status, WNOHANG) !== pid) continue;
      this.#children.delete(pid);
      const [word = 0] = status;
      exited(word & 0x7f ? 128 + (word & 0x7f) : (word >> 8) & 0xff);
    }
  }
}
