import { isUtf8 } from "node:buffer";
import { closeSync, openSync } from "node:fs";
import { clip, PosternError, printable } from "@postern/protocol";
import { runProgram, VARIABLES } from "@postern/system";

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

/** These neither write a ref or an index nor read a work tree, so they start no hook or filter. */
const STARTS_NOTHING =
  /^(config|rev-parse|rev-list|for-each-ref|merge-base|diff-tree|cat-file|ls-files|(un)?pack-objects|index-pack)$/;

/** A hook or a filter that a config defines can only be switched off by its name. */
const SWITCHED_OFF: Record<string, Record<string, string>> = {
  hook: { enabled: "false", event: "" },
  filter: { clean: "", smudge: "", process: "", required: "false" },
};

const SAFE_ENV = { LC_ALL: "C", GIT_ALLOW_PROTOCOL: "", GIT_NO_LAZY_FETCH: "1", GIT_NO_REPLACE_OBJECTS: "1" };
const NO_USER_CONFIG = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1", GIT_ATTR_NOSYSTEM: "1" };
const FOR_COMMITS = [/^(GIT_(AUTHOR|COMMITTER)_\w+|EMAIL|SSH_AUTH_SOCK)$/, VARIABLES.keychain];
const NAMES_USER_CONFIG = /^GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)$/;

export interface Owner {
  uid: number;
  gid: number;
}

export interface GitPlace {
  /** A git folder that no sandbox can write. Git never searches for one. */
  gitDir: string;
  workTree?: string | undefined;
  /** Also read the user's and the system's config. */
  userConfig?: boolean;
  /** Postern wrote its config, so there is nothing in it to switch off. */
  ownConfig?: boolean;
  /** It does what the user has asked for in their own tree, so it has their filters, and can sign as they do. */
  asUser?: boolean;
  /** Whom git runs as, when this process is root. */
  owner?: Owner | undefined;
}

export interface GitCall {
  input?: string | Uint8Array;
  inputFile?: string;
  env?: Record<string, string>;
  /** Exit codes other than 0 that are an answer and not a failure. */
  accept?: number[];
  /** Leaves out the safe settings, for `git config`, which would report them. */
  asConfigured?: boolean;
  timeoutMs?: number;
}

/** Git ran, and ended with an exit code that says no. */
export class GitRefusal extends PosternError {}

/** Runs git on the host, on one git folder. Throws `git_missing` or `git_failed`. */
export class Git {
  readonly #place: GitPlace;

  constructor(place: GitPlace) {
    this.#place = place;
  }

  async bytes(args: string[], call: GitCall = {}): Promise<Buffer> {
    const { gitDir, workTree, userConfig, ownConfig, asUser, owner } = this.#place;
    const { env, accept = [], asConfigured, input, inputFile } = call;
    const command = args.find((word) => /^[a-z][a-z-]*$/.test(word)) ?? "";
    const startsNothing = STARTS_NOTHING.test(command) && !args.includes("--modified");
    const switches = ownConfig || startsNothing ? {} : await this.#switchOffPrograms();
    const fd = inputFile === undefined ? undefined : openSync(inputFile, "r");
    const result = await runProgram("git", ["-C", workTree ?? "/", ...(asConfigured ? [] : SAFE_CONFIG), ...args], {
      inherit: [asConfigured || asUser ? VARIABLES.gitConfig : NAMES_USER_CONFIG, ...(asUser ? FOR_COMMITS : [])],
      env: {
        ...SAFE_ENV,
        ...(!userConfig && NO_USER_CONFIG),
        ...switches,
        GIT_DIR: gitDir,
        ...(workTree && { GIT_WORK_TREE: workTree }),
        ...env,
      },
      ...(process.getuid?.() === 0 && owner?.uid ? owner : {}),
      input: fd ?? input,
      // Ctrl-C at the watcher's terminal must not cut short the work that comes home after it.
      detached: true,
      maxBytes: MAX_OUTPUT_BYTES,
      timeout: call.timeoutMs ?? TIMEOUT_MS,
      // So that git removes its locks.
      killSignal: "SIGTERM",
    });
    if (fd !== undefined) closeSync(fd);
    const { exitCode, code, failure = "", stderr } = result;
    if (exitCode === 0 || accept.includes(exitCode ?? -1)) return result.bytes;
    if (code === "ENOENT") throw new PosternError("git_missing", "git is not installed where Postern runs: install it");
    if (code === "untrusted_program") throw new PosternError("git_missing", failure);
    if (code === "EPERM" && owner) {
      const fault = `git cannot be run as user ${owner.uid}, who owns the work tree`;
      throw new PosternError("git_failed", `${fault}: give the watcher the capabilities SETUID and SETGID`);
    }
    const said = printable(clip((stderr || failure).trim().replaceAll("\n", "; "), 400));
    throw new (exitCode === undefined ? PosternError : GitRefusal)("git_failed", `git ${command} failed: ${said}`);
  }

  /** The output as text, without its last line break. */
  async text(args: string[], call?: GitCall): Promise<string> {
    return (await this.bytes(args, call)).toString().replace(/\n$/, "");
  }

  /** As variables, since `-c` cannot spell a name that has "=" in it. */
  async #switchOffPrograms(): Promise<Record<string, string>> {
    const query = [
      "config",
      "-z",
      "--name-only",
      "--get-regexp",
      `^(${this.#place.asUser ? "hook" : "hook|filter"})\\..*\\.(command|clean|smudge|process)$`,
    ];
    const listed = await this.bytes(query, { accept: [1] });
    if (!isUtf8(listed)) {
      throw new PosternError(
        "git_failed",
        "git's config names a hook or a filter in bytes that are not UTF-8: rename it",
      );
    }
    const names = listed.toString().split("\0").slice(0, -1);
    const settings = [...new Set(names.map((name) => name.slice(0, name.lastIndexOf("."))))].flatMap((section) =>
      Object.entries(SWITCHED_OFF[section.split(".")[0] ?? ""] ?? {}).map(([key, value]) => [
        `${section}.${key}`,
        value,
      ]),
    );
    const variables = settings.flatMap(([name, value], n) => [
      [`GIT_CONFIG_KEY_${n}`, name],
      [`GIT_CONFIG_VALUE_${n}`, value],
    ]);
    return settings.length > 0 ? { ...Object.fromEntries(variables), GIT_CONFIG_COUNT: `${settings.length}` } : {};
  }
}
