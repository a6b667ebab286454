import type { ChildProcess, SpawnOptions } from "node:child_process";
import { isAbsolute } from "node:path";
import { codeOf, debugFailure, messageOf } from "@postern/protocol";
import { ProgramPath } from "./program-path.ts";

const MAX_OUTPUT_BYTES = 64 * 1024 * 1024;
const ALWAYS_PASSED =
  /^(HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TMPDIR|XDG_\w+|DEVELOPER_DIR|(VOLTA|ASDF|MISE)_\w*(HOME|DIR|VERSION))$/;

/** The variables that programs of a kind need, for `inherit`. */
export const VARIABLES = {
  network: /^((https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS)$/i,
  /** Where git finds the user's config. */
  gitConfig: /^GIT_CONFIG_/,
  docker: /^(DOCKER_\w+|BUILDX_\w+|BUILDKIT_\w+|CONTAINER_HOST|SSH_AUTH_SOCK)$/,
  /** How credential helpers reach a keychain. */
  keychain: /^(DBUS_SESSION_BUS_ADDRESS|DISPLAY|WAYLAND_DISPLAY|GNUPGHOME|GPG_TTY|PASSWORD_STORE_\w+|WSL\w+)$/,
  npm: /^(npm_config_\w+|NPM_TOKEN|NODE_AUTH_TOKEN)$/i,
};

export interface ProgramOptions extends Omit<SpawnOptions, "cwd" | "env" | "shell"> {
  /** Default "/", since programs and their version managers read settings from the folder that they start in. */
  cwd?: string;
  /** Which of the user's variables it gets, beyond PATH, HOME, the locale and the like. */
  inherit?: RegExp[];
  /** Where PATH and the inherited variables come from. Default `process.env`. */
  from?: NodeJS.ProcessEnv;
  /** Variables that it gets as they are. Undefined removes one. */
  env?: NodeJS.ProcessEnv;
}

export interface RunOptions extends Omit<ProgramOptions, "stdio"> {
  /** Bytes for its stdin, or a descriptor. Default nothing. */
  input?: string | Uint8Array | number | undefined;
  /** Of stdout and stderr together; more is a failure. Default 64 MiB. */
  maxBytes?: number;
  /** Gets its stderr as it comes. */
  onStderrLine?(line: string): void;
}

export interface ProgramResult {
  /** Why it did not exit 0, in a few words. Undefined when it did. */
  failure: string | undefined;
  /** Why it did not start or was stopped: ENOENT, untrusted_program, ETIMEDOUT, ABORT_ERR, ENOBUFS and the like. */
  code: string | undefined;
  exitCode: number | undefined;
  bytes: Buffer;
  /** Each as text, without its last line break. */
  stdout: string;
  stderr: string;
}

// Loaded on first use, since a launch starts no program.
const childProcess = () => process.getBuiltinModule("child_process");

function prepare(name: string, { inherit = [], from = process.env, env, cwd = "/", ...rest }: ProgramOptions) {
  const path = ProgramPath.of(from.PATH);
  const file = path.find(name);
  const passed = Object.entries(from).filter(([variable, value = ""]) => {
    // npm hands its scripts the settings of the project's .npmrc under these names.
    if (from.npm_execpath && variable.startsWith("npm_config_")) return false;
    if (![ALWAYS_PASSED, ...inherit].some((pattern) => pattern.test(variable))) return false;
    return !(isAbsolute(value) && path.checker.entrance(value));
  });
  const PATH = env?.PATH ?? path.forChildren;
  return { file, options: { ...rest, cwd, env: { ...Object.fromEntries(passed), ...env, PATH } } };
}

/** Where a program is that no sandbox can have written. Throws ENOENT or `untrusted_program`. */
export const findProgram = (name: string, from = process.env): string => ProgramPath.of(from.PATH).find(name);

/** Starts a program of the host, for a caller that handles its streams and its `error` event. Throws as `findProgram`. */
export function startProgram(name: string, args: string[], given: ProgramOptions = {}): ChildProcess {
  const { file, options } = prepare(name, given);
  return childProcess().spawn(file, args, options);
}

/** Starts the command that the user typed, as their shell would: here, by their PATH, with all their variables. */
export const startUserCommand = (name: string, args: string[], options: SpawnOptions): ChildProcess =>
  childProcess().spawn(name, args, options);

interface Ending {
  error?: unknown;
  status?: number | null;
  signal?: string | null;
  stdout?: Buffer | null;
  stderr?: Buffer | null;
}

function resultOf(name: string, { error, status, signal, stdout, stderr }: Ending): ProgramResult {
  const text = (bytes?: Buffer | null) => bytes?.toString().replace(/\r?\n$/, "") ?? "";
  const ended = signal ? `${name} was ended by ${signal}` : `${name} exited with ${status}`;
  return {
    failure: error ? messageOf(error) : status === 0 ? undefined : ended,
    code: codeOf(error),
    exitCode: error ? undefined : (status ?? undefined),
    bytes: stdout ?? Buffer.alloc(0),
    get stdout() {
      return text(stdout);
    },
    stderr: text(stderr),
  };
}

/** Runs a program of the host to its end. It never rejects. A timeout (ms) or `signal` kills it. */
export function runProgram(name: string, args: string[], given: RunOptions = {}): Promise<ProgramResult> {
  const { input, maxBytes = MAX_OUTPUT_BYTES, onStderrLine, timeout, signal, killSignal = "SIGKILL", ...rest } = given;
  const output = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  const over = new AbortController();
  return new Promise<Ending>((resolve) => {
    signal?.throwIfAborted();
    const stdin = typeof input === "number" ? input : input === undefined ? "ignore" : "pipe";
    const child = startProgram(name, args, { ...rest, stdio: [stdin, "pipe", "pipe"] });
    let error: Error | undefined;
    let room = maxBytes;
    const stop = (code: string, why: string) => {
      error ??= Object.assign(new Error(`${name} ${why}`), { code });
      child.kill(killSignal);
      // What it started may hold these open.
      for (const stream of child.stdio) stream?.destroy();
      if (killSignal !== "SIGKILL") setTimeout(() => child.kill("SIGKILL"), 3000).unref();
    };
    child.on("error", (failure) => resolve({ error: failure }));
    child.on("close", (status, ended) => resolve({ error, status, signal: ended }));
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream]?.on("data", (chunk: Buffer) => {
        room -= chunk.length;
        if (room < 0) stop("ENOBUFS", `printed over ${maxBytes} bytes`);
        else output[stream].push(chunk);
      });
    }
    if (onStderrLine && child.stderr) {
      process.getBuiltinModule("readline").createInterface(child.stderr).on("line", onStderrLine);
    }
    child.stdin?.on("error", debugFailure(`writing to ${name}`)).end(input);
    signal?.addEventListener("abort", () => stop("ABORT_ERR", "was called off"), { signal: over.signal });
    const timer = timeout && setTimeout(() => stop("ETIMEDOUT", `did not end within ${timeout / 1000} s`), timeout);
    over.signal.addEventListener("abort", () => clearTimeout(timer));
  })
    .catch((error): Ending => ({ error }))
    .then((ending) => {
      over.abort();
      return resultOf(name, { ...ending, stdout: Buffer.concat(output.stdout), stderr: Buffer.concat(output.stderr) });
    });
}

/**
 * Runs one of the system's own tools, such as `stty` or `ps`, which start nothing else. It looks at no PATH and no
 * marks, so it is quick enough for a launch.
 */
export function runSystemTool(name: string, args: string[], options: Pick<SpawnOptions, "stdio"> = {}): ProgramResult {
  const env = { PATH: "/usr/bin:/bin:/run/current-system/sw/bin", LC_ALL: "C", TZ: "UTC" };
  return resultOf(name, childProcess().spawnSync(name, args, { ...options, cwd: "/", env }));
}
