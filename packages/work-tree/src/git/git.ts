import { clip, PosternError, printable } from "@postern/protocol";

const TIMEOUT_MS = 10 * 60 * 1000;
const MAX_OUTPUT_BYTES = 512 * 1024 * 1024;

/** Whatever a config says, git runs no hook or monitor, reaches no network and starts nothing in the background. */
const SAFE_CONFIG = [
  "core.hooksPath=/dev/null",
  "core.fsmonitor=false",
  "core.protectHFS=true",
  "core.protectNTFS=true",
  "gc.auto=0",
  "maintenance.auto=false",
  "protocol.allow=never",
  "safe.directory=*",
].flatMap((setting) => ["-c", setting]);

const SAFE_ENV = { LC_ALL: "C", GIT_ALLOW_PROTOCOL: "", GIT_NO_LAZY_FETCH: "1", GIT_NO_REPLACE_OBJECTS: "1" };
const NO_USER_CONFIG = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1", GIT_ATTR_NOSYSTEM: "1" };
const NAMES_USER_CONFIG = /^GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)$/;

export interface Owner {
  uid: number;
  gid: number;
}

export interface GitPlace {
  /** A git folder that no sandbox can write. Git never searches for one. */
  gitDir: string;
  workTree?: string | undefined;
  /** Also read the user's and the system's config, whose filters a command that reads the work tree would run. */
  userConfig?: boolean;
  /** Whom git runs as, when this process is root. */
  owner?: Owner | undefined;
}

export interface GitCall {
  input?: string | Uint8Array;
  inputFile?: string;
  env?: Record<string, string>;
  /** Exit codes beside 0 that are an answer and not a failure. */
  accept?: number[];
  /** Leaves out the safe settings, for `git config`, which would report them. */
  asConfigured?: boolean;
}

/** Git ran, and ended with an exit code that says no. */
export class GitRefusal extends PosternError {}

/** Runs git on the host, on one git folder. Throws `git_missing` or `git_failed`. */
export class Git {
  readonly #place: GitPlace;

  constructor(place: GitPlace) {
    this.#place = place;
  }

  async bytes(args: string[], { env, accept = [], asConfigured, ...input }: GitCall = {}): Promise<Buffer> {
    const { gitDir, workTree, userConfig, owner } = this.#place;
    const passed = asConfigured ? /^GIT_CONFIG_/ : NAMES_USER_CONFIG;
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("GIT_") || passed.test(name));
    // Loaded late: a run on a repository that has not changed starts no git.
    const { execa } = await import("execa");
    const result = await execa("git", [...(asConfigured ? [] : SAFE_CONFIG), ...args], {
      cwd: workTree ?? "/",
      env: {
        ...Object.fromEntries(inherited),
        ...SAFE_ENV,
        ...(!userConfig && NO_USER_CONFIG),
        GIT_DIR: gitDir,
        ...(workTree && { GIT_WORK_TREE: workTree }),
        ...env,
      },
      ...(process.getuid?.() === 0 && owner?.uid ? owner : {}),
      ...(Object.keys(input).length > 0 ? input : { stdin: "ignore" }),
      extendEnv: false,
      // Ctrl-C at the watcher's terminal must not cut short the work that comes home after it.
      detached: true,
      encoding: "buffer",
      stripFinalNewline: false,
      maxBuffer: MAX_OUTPUT_BYTES,
      timeout: TIMEOUT_MS,
      reject: false,
    });
    const { exitCode, stdout, stderr } = result;
    if (exitCode === 0 || accept.includes(exitCode ?? -1)) return Buffer.from(stdout);
    if (result.code === "ENOENT") {
      throw new PosternError("git_missing", "git is not installed where Postern runs: install it");
    }
    if (result.code === "EPERM" && owner) {
      const fault = `git cannot be run as user ${owner.uid}, who owns the work tree`;
      throw new PosternError("git_failed", `${fault}: give the watcher the capabilities SETUID and SETGID`);
    }
    const said = Buffer.from(stderr ?? []).toString() || result.shortMessage || "";
    const message = `git ${args.find((word) => /^[a-z-]+$/.test(word) && word[0] !== "-")} failed: ${printable(clip(said.trim().replaceAll("\n", "; "), 400))}`;
    throw new (exitCode === undefined ? PosternError : GitRefusal)("git_failed", message);
  }

  /** The output as text, without its last line break. */
  async text(args: string[], call?: GitCall): Promise<string> {
    return (await this.bytes(args, call)).toString().replace(/\n$/, "");
  }
}
