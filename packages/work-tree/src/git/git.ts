import { isUtf8 } from "node:buffer";
import { closeSync, openSync } from "node:fs";
import { clip, PosternError, printable } from "@postern/protocol";
import { runProgram, VARIABLES } from "@postern/system";
import { unblockFifos } from "./fifos.ts";

const TIMEOUT_MS = 10 * 60 * 1000;
/** For reading a tree in which a sandbox is at work, and can keep git waiting. */
export const READ_TREE_MS = 60_000;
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
  /** An index of Postern's own, in place of the git folder's. It is written whole, so that it stands alone. */
  index?: string | undefined;
}

export interface GitCall {
  /** Its input: as lines of text, or for `-z` as records with one character for each byte, or from a file. */
  lines?: string[];
  records?: string[];
  inputFile?: string;
  /** Exit codes other than 0 that are an answer and not a failure. */
  accept?: number[];
  /** Leaves out the safe settings, for `git config`, which would report them. */
  asConfigured?: boolean;
  timeoutMs?: number;
}

/** Git ran, and ended with an exit code that says no. */
export class GitRefusal extends PosternError {}

/** For a `catch`: gives git's objection, and lets any other failure through. */
export function objectionOf(error: unknown): string {
  if (error instanceof GitRefusal) return error.message;
  throw error;
}

export const asText = (lines: string[]): string => lines.map((line) => `${line}\n`).join("");

/** For `--stdin`: what `tips` lead to, and `without` do not. */
export const range = (tips: string[], without: string[]): string[] => [...tips, ...without.map((id) => `^${id}`)];

/** Settings as git takes them from variables. */
export function configVariables(settings: [name: string, value: string][]): Record<string, string> {
  const variables = settings.flatMap(([name, value], n) => [
    [`GIT_CONFIG_KEY_${n}`, name],
    [`GIT_CONFIG_VALUE_${n}`, value],
  ]);
  return settings.length > 0 ? { GIT_CONFIG_COUNT: `${settings.length}`, ...Object.fromEntries(variables) } : {};
}

/** Runs git on the host, on one git folder. Throws `git_missing` or `git_failed`. */
export class Git {
  readonly place: GitPlace;

  constructor(place: GitPlace) {
    this.place = place;
  }

  with(change: Partial<GitPlace>): Git {
    return new Git({ ...this.place, ...change });
  }

  async bytes(args: string[], call: GitCall = {}): Promise<Buffer> {
    const { gitDir, workTree, userConfig, ownConfig, asUser, owner, index } = this.place;
    const { accept = [], asConfigured, lines, records, inputFile } = call;
    const input = records ? Buffer.from([...records, ""].join("\0"), "latin1") : lines && asText(lines);
    const settings = [...(asConfigured ? [] : SAFE_CONFIG), ...(index ? ["-c", "core.splitIndex=false"] : [])];
    const command = args.find((word) => /^[a-z][a-z-]*$/.test(word)) ?? "";
    const startsNothing = STARTS_NOTHING.test(command) && !args.includes("--modified");
    const switches = ownConfig || startsNothing ? {} : await this.#switchOffPrograms();
    using _fifos = workTree && workTree !== gitDir ? unblockFifos(workTree) : undefined;
    const fd = inputFile === undefined ? undefined : openSync(inputFile, "r");
    const result = await runProgram("git", ["-C", workTree ?? "/", ...settings, ...args], {
      inherit: [asConfigured || asUser ? VARIABLES.gitConfig : NAMES_USER_CONFIG, ...(asUser ? FOR_COMMITS : [])],
      env: {
        ...SAFE_ENV,
        ...(!userConfig && NO_USER_CONFIG),
        ...switches,
        GIT_DIR: gitDir,
        ...(workTree && { GIT_WORK_TREE: workTree }),
        ...(index && { GIT_INDEX_FILE: index }),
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

  async lines(args: string[], call?: GitCall): Promise<string[]> {
    return (await this.text(args, call)).split("\n").filter(Boolean);
  }

  /** The output with `-z`, with one character for each byte. */
  async records(args: string[], call?: GitCall): Promise<string[]> {
    return (await this.bytes(args, call)).toString("latin1").split("\0").slice(0, -1);
  }

  /** As variables, since `-c` cannot spell a name that has "=" in it. */
  async #switchOffPrograms(): Promise<Record<string, string>> {
    const pattern = `^(${this.place.asUser ? "hook" : "hook|filter"})\\..*\\.(command|clean|smudge|process)$`;
    const listed = await this.bytes(["config", "-z", "--name-only", "--get-regexp", pattern], { accept: [1] });
    if (!isUtf8(listed)) {
      throw new PosternError(
        "git_failed",
        "git's config names a hook or a filter in bytes that are not UTF-8: rename it",
      );
    }
    const names = listed.toString().split("\0").slice(0, -1);
    const settingsOf = (section: string) =>
      Object.entries(SWITCHED_OFF[section.split(".")[0] ?? ""] ?? {}).map(([key, value]): [string, string] => [
        `${section}.${key}`,
        value,
      ]);
    return configVariables([...new Set(names.map((name) => name.slice(0, name.lastIndexOf("."))))].flatMap(settingsOf));
  }
}
