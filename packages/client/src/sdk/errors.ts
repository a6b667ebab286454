import { type ErrorCode, PosternError } from "@postern/protocol";
import type { CommandResult } from "./types/commands.ts";
import type { JobReport, ShellResult } from "./types/owners.ts";

/** An argument or option is not valid. The message names it. Code `invalid_request`. */
export class InvalidArgument extends PosternError {
  override name = "InvalidArgument";
}
/** The host's policy or one of its limits forbids it. Code `denied`, `disk_limit`, or a subclass's. */
export class Denied extends PosternError {
  override name = "Denied";
}
/** There was more output than the host allows or an answer holds, and no cut was asked for. Code `output_limit`. */
export class OutputLimit extends Denied {
  override name = "OutputLimit";
  /** What the call would have given, with its output cut. */
  result?: CommandResult<string | Uint8Array> | ShellResult | JobReport | string;
}
/** This watcher or runner cannot do it. Code `unsupported`. */
export class Unsupported extends PosternError {
  override name = "Unsupported";
}
/** Nobody can serve the request. Code `no_watcher`, `engine_unavailable`, `interrupted` or `session_ended`. */
export class Unavailable extends PosternError {
  override name = "Unavailable";
}
/** The sandbox was closed, or has died. Code `sandbox_lost` or `lease_expired`. */
export class SandboxLost extends PosternError {
  override name = "SandboxLost";
}
/** The caller's signal, a closed connection or `postern cancel` stopped the work. Code `aborted`. */
export class Aborted extends PosternError {
  override name = "Aborted";
  /** The real exit code and the output so far, when a command had started. */
  result?: CommandResult<string | Uint8Array>;
}
/** A file operation outlasted its `timeoutMs`. A command's timeout is a result instead. Code `timeout`. */
export class TimedOut extends PosternError {
  override name = "TimedOut";
}
/** The program is not in the sandbox. Code `not_found`. */
export class CommandNotFound extends PosternError {
  override name = "CommandNotFound";
}
/** The program is not executable, or `cwd` is no folder. Code `spawn_failed`. */
export class SpawnFailed extends PosternError {
  override name = "SpawnFailed";
}
/**
 * Code `not_a_file`, `not_a_folder`, `permission_denied`, `too_large`, `not_utf8`, `disk_full`, `file_error`, or a
 * subclass's.
 */
export class FileError extends PosternError {
  override name = "FileError";
}
/** Code `no_such_file`. */
export class NoSuchFile extends FileError {
  override name = "NoSuchFile";
}
/** The path leaves the folders that file calls may reach. Code `path_refused`. */
export class PathRefused extends FileError {
  override name = "PathRefused";
}
/** The text to replace is not there exactly once. Code `no_match` or `ambiguous_match`. */
export class EditMismatch extends FileError {
  override name = "EditMismatch";
}
/** The owner has a terminal of that name. Code `terminal_exists`. */
export class TerminalExists extends PosternError {
  override name = "TerminalExists";
}
/** The owner is at `limits.terminals`. Code `terminal_limit`. */
export class TerminalLimit extends PosternError {
  override name = "TerminalLimit";
}
/** It was never opened, is closed, or is another owner's. Code `no_such_terminal`. */
export class NoSuchTerminal extends PosternError {
  override name = "NoSuchTerminal";
}
/** The terminal's process has ended. Code `terminal_gone`. */
export class TerminalGone extends PosternError {
  override name = "TerminalGone";
}
/** The owner's shell is running a command. Code `shell_busy`. */
export class ShellBusy extends PosternError {
  override name = "ShellBusy";
}
/** The owner is at `limits.jobs`. Code `job_limit`. */
export class JobLimit extends PosternError {
  override name = "JobLimit";
}
/** The owner has no job with that id. Code `no_such_job`. */
export class NoSuchJob extends PosternError {
  override name = "NoSuchJob";
}

const CLASSES = new Map<ErrorCode, typeof PosternError>(
  Object.entries({
    invalid_request: InvalidArgument,
    denied: Denied,
    disk_limit: Denied,
    output_limit: OutputLimit,
    unsupported: Unsupported,
    no_watcher: Unavailable,
    engine_unavailable: Unavailable,
    interrupted: Unavailable,
    session_ended: Unavailable,
    sandbox_lost: SandboxLost,
    lease_expired: SandboxLost,
    aborted: Aborted,
    timeout: TimedOut,
    not_found: CommandNotFound,
    spawn_failed: SpawnFailed,
    not_a_file: FileError,
    not_a_folder: FileError,
    permission_denied: FileError,
    too_large: FileError,
    not_utf8: FileError,
    disk_full: FileError,
    file_error: FileError,
    no_such_file: NoSuchFile,
    path_refused: PathRefused,
    no_match: EditMismatch,
    ambiguous_match: EditMismatch,
    terminal_exists: TerminalExists,
    terminal_limit: TerminalLimit,
    no_such_terminal: NoSuchTerminal,
    terminal_gone: TerminalGone,
    shell_busy: ShellBusy,
    job_limit: JobLimit,
    no_such_job: NoSuchJob,
  }),
);

/** An error of the class that goes with `code`. A newer watcher's code gets the root class. */
export const errorFor = (code: ErrorCode, message: string, options?: ErrorOptions): PosternError =>
  new (CLASSES.get(code) ?? PosternError)(code, message, options);

/** Gives an error from the launcher its class, and throws it. */
export function rethrow(error: unknown): never {
  throw error instanceof PosternError && error.constructor === PosternError
    ? errorFor(error.code, error.message)
    : error;
}

export const abortedBy = (signal: AbortSignal): Aborted =>
  new Aborted("aborted", "the signal was aborted", { cause: signal.reason });

export const outputLimit = (message: string, result: NonNullable<OutputLimit["result"]>): OutputLimit =>
  Object.assign(new OutputLimit("output_limit", message), { result });
