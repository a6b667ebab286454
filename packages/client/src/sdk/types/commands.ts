import type { Signal } from "@postern/protocol";

/** A program and its arguments, run as is; or a string, which `sh -c` runs. */
export type Command = string | readonly string[];

/** Text (as UTF-8), bytes, or a stream of either, such as a Node or web readable stream. */
export type Content = string | Uint8Array | AsyncIterable<string | Uint8Array>;

export type Encoding = "utf8" | "bytes";
export type Decoded<E extends Encoding> = E extends "bytes" ? Uint8Array : string;

export type { Signal };

/** Where and with what a process starts. */
export interface ProcessOptions {
  /** The working directory; a relative one starts at the default, which is `open`'s `cwd` or the work tree. */
  cwd?: string | undefined;
  /** Laid over the sandbox's own variables. A value of `undefined` is left out. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
}

export type CommandEvent<T = string> =
  | { type: "started"; pid: number | undefined }
  | { type: "stdout"; data: T }
  | { type: "stderr"; data: T }
  | { type: "exited"; exitCode: number; timedOut: boolean };

export interface CommandOptions<E extends Encoding = "utf8"> extends ProcessOptions {
  /** The whole input. Without it `run` gives end-of-file at once, and `spawn` leaves stdin open for `write`. */
  stdin?: Content | undefined;
  /** Stop the command this many milliseconds after its start. Default: only the host's ceiling. */
  timeoutMs?: number | undefined;
  /** Stops the command; the call then rejects with `Aborted`. */
  signal?: AbortSignal | undefined;
  /** Whether output is text or bytes. Default `"utf8"`. */
  encoding?: E | undefined;
  /** Run on a fresh 80x24 terminal, and give all that it showed as `stdout`, free of escape sequences. */
  plain?: boolean | undefined;
  /** Give both streams as `stdout`, in the order in which they were written. */
  mergeStderr?: boolean | undefined;
  /**
   * Cut each stream of the result to this size. Without it nothing is cut: over 64 MiB the call rejects with
   * `OutputLimit`, or with `onEvent`, which gets everything regardless, reading that stream from the result throws it.
   */
  maxOutputBytes?: number | undefined;
  /** Awaited for each event in turn. If it throws, the command is stopped and the call rejects with that error. */
  onEvent?: ((event: CommandEvent<Decoded<E>>) => unknown) | undefined;
}

export interface CommandResult<T = string> {
  /** The command's own, 128+n after signal n, or 124 after a timeout. */
  exitCode: number;
  stdout: T;
  stderr: T;
  timedOut: boolean;
  /** Output was left out, as `maxOutputBytes` allows. Text keeps its start and its end around a note; bytes keep their start. */
  truncated: boolean;
  /** Why the command was stopped, if it did not end by itself. */
  stoppedBy?: "timeout" | "aborted" | "out_of_memory" | "output_limit";
  /** What Postern has to say about the command, such as that a file it wrote is held or has a conflict. */
  notices?: string[];
}

/** A command that has started. Disposing of it stops it. */
export interface CommandHandle<T = string> extends AsyncDisposable {
  /** Its request's number, as `postern ps` and the journal show it. */
  readonly request: number;
  /** Its process id, and that of its group, as the sandbox sees them. */
  readonly pid: number | undefined;
  /** Appends to stdin, and waits while the command is far behind. Input to a command that has ended is dropped. */
  write(data: string | Uint8Array): Promise<void>;
  /** Gives the command end-of-file. */
  endInput(): Promise<void>;
  /** Stops the process group (TERM, two seconds, KILL) and waits for that. With `signal`, only sends it. */
  kill(signal?: Signal): Promise<void>;
  wait(): Promise<CommandResult<T>>;
}

export interface Commands {
  /** Runs a command to its end. A non-zero exit and a timeout are results; being unable to run is an error. */
  run<E extends Encoding = "utf8">(command: Command, options?: CommandOptions<E>): Promise<CommandResult<Decoded<E>>>;
  /** Resolves once the command has started. */
  spawn<E extends Encoding = "utf8">(command: Command, options?: CommandOptions<E>): Promise<CommandHandle<Decoded<E>>>;
}
