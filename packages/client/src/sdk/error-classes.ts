import { type ErrorCode, PosternError } from "@postern/protocol";
import type { CommandResult } from "./types/commands.ts";
import type { JobReport, ShellResult } from "./types/owners.ts";

/** Gives a class its `name`, which a minifier must not change, and the `codes` by which `errorFor` finds it. */
const named = <Base extends typeof PosternError>(base: Base, name: string, codes: ErrorCode[]): Base =>
  class extends (base as typeof PosternError) {
    static codes = codes;
    override name = name;
  } as unknown as Base;

/** An argument or option is not valid. The message names it. Code `invalid_request`. */
export class InvalidArgument extends named(PosternError, "InvalidArgument", ["invalid_request"]) {}
/** The host's policy or one of its limits forbids it. Code `denied`, `disk_limit`, or a subclass's. */
export class Denied extends named(PosternError, "Denied", ["denied", "disk_limit"]) {}
/** There was more output than the host allows or an answer holds, and no cut was asked for. Code `output_limit`. */
export class OutputLimit extends named(Denied, "OutputLimit", ["output_limit"]) {
  /** What the call would have given, with its output cut. */
  result?: CommandResult<string | Uint8Array> | ShellResult | JobReport | string;
}
/** This watcher or runner cannot do it. Code `unsupported`. */
export class Unsupported extends named(PosternError, "Unsupported", ["unsupported"]) {}
/** Nobody can serve the request. Code `no_watcher`, `engine_unavailable`, `interrupted` or `session_ended`. */
export class Unavailable extends named(PosternError, "Unavailable", [
  "no_watcher",
  "engine_unavailable",
  "interrupted",
  "session_ended",
]) {}
/** The sandbox was closed, or has died. Code `sandbox_lost` or `lease_expired`. */
export class SandboxLost extends named(PosternError, "SandboxLost", ["sandbox_lost", "lease_expired"]) {}
/** The caller's signal, a closed connection or `postern cancel` stopped the work. Code `aborted`. */
export class Aborted extends named(PosternError, "Aborted", ["aborted"]) {
  /** The real exit code and the output so far, when a command had started. */
  result?: CommandResult<string | Uint8Array>;
}
/** A file operation outlasted its `timeoutMs`. A command's timeout is a result instead. Code `timeout`. */
export class TimedOut extends named(PosternError, "TimedOut", ["timeout"]) {}
/** The program is not in the sandbox. Code `not_found`. */
export class CommandNotFound extends named(PosternError, "CommandNotFound", ["not_found"]) {}
/** The program is not executable, or `cwd` is no folder. Code `spawn_failed`. */
export class SpawnFailed extends named(PosternError, "SpawnFailed", ["spawn_failed"]) {}
/**
 * Code `not_a_file`, `not_a_folder`, `permission_denied`, `too_large`, `not_utf8`, `disk_full`, `file_error`, or a
 * subclass's.
 */
export class FileError extends named(PosternError, "FileError", [
  "not_a_file",
  "not_a_folder",
  "permission_denied",
  "too_large",
  "not_utf8",
  "disk_full",
  "file_error",
]) {}
/** Code `no_such_file`. */
export class NoSuchFile extends named(FileError, "NoSuchFile", ["no_such_file"]) {}
/** The path leaves the folders that file calls may reach. Code `path_refused`. */
export class PathRefused extends named(FileError, "PathRefused", ["path_refused"]) {}
/** The text to replace is not there exactly once. Code `no_match` or `ambiguous_match`. */
export class EditMismatch extends named(FileError, "EditMismatch", ["no_match", "ambiguous_match"]) {}
/** The owner has a terminal of that name. Code `terminal_exists`. */
export class TerminalExists extends named(PosternError, "TerminalExists", ["terminal_exists"]) {}
/** The owner is at `limits.terminals`. Code `terminal_limit`. */
export class TerminalLimit extends named(PosternError, "TerminalLimit", ["terminal_limit"]) {}
/** It was never opened, is closed, or is another owner's. Code `no_such_terminal`. */
export class NoSuchTerminal extends named(PosternError, "NoSuchTerminal", ["no_such_terminal"]) {}
/** The terminal's process has ended. Code `terminal_gone`. */
export class TerminalGone extends named(PosternError, "TerminalGone", ["terminal_gone"]) {}
/** The owner's shell is running a command. Code `shell_busy`. */
export class ShellBusy extends named(PosternError, "ShellBusy", ["shell_busy"]) {}
/** The owner is at `limits.jobs`. Code `job_limit`. */
export class JobLimit extends named(PosternError, "JobLimit", ["job_limit"]) {}
/** The owner has no job with that id. Code `no_such_job`. */
export class NoSuchJob extends named(PosternError, "NoSuchJob", ["no_such_job"]) {}
