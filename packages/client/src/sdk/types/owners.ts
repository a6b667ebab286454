import type { Command, CommandOptions, ProcessOptions } from "./commands.ts";

export interface TerminalOptions extends ProcessOptions {
  /** Default 80. */
  cols?: number | undefined;
  /** Default 24. */
  rows?: number | undefined;
  /** Reply when the program asks for the cursor's position or the terminal's kind, as some full-screen ones need. */
  answerQueries?: boolean | undefined;
  /** Cut unread output to this size, around a note. Without it, over 64 MiB makes a read reject with `OutputLimit`. */
  maxOutputBytes?: number | undefined;
}

export interface TerminalReadOptions {
  /** How many milliseconds to wait when there is nothing yet. Default 100. */
  waitMs?: number | undefined;
  /** The most to give, from 4 up, cut between characters. The rest waits for the next read. Default: all. */
  maxBytes?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface OpenedTerminal {
  name: string;
  /** The name that was given to `box.owner`, or `""` for the sandbox's own. */
  owner: string;
  /** As in `CommandHandle`. */
  pid: number | undefined;
}

export interface TerminalInfo {
  name: string;
  running: boolean;
  /** There once the process has ended, unless the sandbox was lost. */
  exitCode?: number;
}

/** One owner's named terminals, up to `limits.terminals` (8). One whose process has ended keeps its place until it is closed. */
export interface Terminals {
  /** Resolves once the process has started. */
  open(name: string, command: Command, options?: TerminalOptions): Promise<OpenedTerminal>;
  /** Types into the terminal. Enter is `"\r"`, and Ctrl-C `"\x03"`. */
  input(name: string, data: string | Uint8Array): Promise<void>;
  /** New output, escape sequences included; `""` when there is none, `null` once the process is gone and all is read. */
  read(name: string, options?: TerminalReadOptions): Promise<string | null>;
  resize(name: string, cols: number, rows: number): Promise<void>;
  /** What a person would see now, a line a row, without trailing blanks. It takes nothing from `read`. */
  screen(name: string): Promise<string>;
  /** Stops the process, and gives the output that was not read. An unknown name gives `""`. */
  close(name: string): Promise<string>;
  list(): TerminalInfo[];
}

export interface ShellOptions {
  /** Default 120,000. */
  timeoutMs?: number | undefined;
  /** Stops the shell; the call then rejects with `Aborted`, and the next starts afresh. */
  signal?: AbortSignal | undefined;
  /** Cut the output to this size. Without it, over 64 MiB rejects with `OutputLimit`. */
  maxOutputBytes?: number | undefined;
}

export interface ShellResult {
  /** Stdout and stderr, in the order in which they were written. */
  output: string;
  /** 124 after a timeout. */
  exitCode: number;
  timedOut: boolean;
  /** The shell has ended, by a timeout or `exit`, so the next command starts with a fresh folder and variables. */
  restarted: boolean;
  /** Output was left out where a note says, as `maxOutputBytes` allows. */
  truncated: boolean;
  /** As in `CommandResult`. */
  notices?: string[];
}

/** One owner's shell: bash, or sh where there is none. It keeps its folder, variables and functions between calls. */
export interface Shell {
  run(command: string, options?: ShellOptions): Promise<ShellResult>;
}

export interface JobOptions
  extends ProcessOptions,
    Pick<CommandOptions, "stdin" | "timeoutMs" | "plain" | "mergeStderr"> {
  /** Cut each uncollected stream to this size. Without it, over 64 MiB makes a report reject with `OutputLimit`. */
  maxOutputBytes?: number | undefined;
}

export interface CollectOptions {
  /** How many milliseconds to wait for the job's end. Default 0. */
  waitMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface JobInfo {
  id: string;
  /** `failed` means that the sandbox or the watcher was lost under it. */
  status: "running" | "exited" | "stopped" | "timed_out" | "failed";
  exitCode?: number;
  /** Why, when it did not end by itself or by `stop`. */
  message?: string;
  /** As in `CommandResult`, once it has ended. */
  notices?: string[];
}

export interface JobReport extends JobInfo {
  /** Only what no earlier call gave. */
  stdout: string;
  stderr: string;
  /** Output was left out, as `maxOutputBytes` allows. */
  truncated: boolean;
}

/** One owner's background commands, up to `limits.jobs` (8) running at once. */
export interface Jobs {
  /** Resolves with the job's id once it has started. */
  start(command: Command, options?: JobOptions): Promise<string>;
  collect(id: string, options?: CollectOptions): Promise<JobReport>;
  /** Stops the job's process group, waits for that, and collects. */
  stop(id: string): Promise<JobReport>;
  list(): JobInfo[];
}

/** One user of a sandbox, such as an agent. Owners keep names and caps apart; they are no security boundary. */
export interface Owner extends AsyncDisposable {
  readonly terminals: Terminals;
  readonly shell: Shell;
  readonly jobs: Jobs;
  /** Ends this owner's terminals, shell and jobs, and gives the terminals' names. The owner can be used again. */
  dispose(): Promise<string[]>;
}
