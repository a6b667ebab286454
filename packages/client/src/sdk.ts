export { type ErrorCode, PosternError } from "@postern/protocol";
export { connect } from "./sdk/connect.ts";
export {
  Aborted,
  CommandNotFound,
  Denied,
  EditMismatch,
  FileError,
  InvalidArgument,
  JobLimit,
  NoSuchFile,
  NoSuchJob,
  NoSuchTerminal,
  OutputLimit,
  PathRefused,
  SandboxLost,
  ShellBusy,
  SpawnFailed,
  TerminalExists,
  TerminalGone,
  TerminalLimit,
  TimedOut,
  Unavailable,
  Unsupported,
} from "./sdk/errors.ts";
export type * from "./sdk/types/commands.ts";
export type * from "./sdk/types/files.ts";
export type * from "./sdk/types/owners.ts";
export type * from "./sdk/types/sandbox.ts";
