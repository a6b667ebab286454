import { debuglog } from "node:util";

/** The `error` values that a watcher writes to `req-N.result`. Readers must tolerate others. */
export type ResultErrorCode =
  | "aborted"
  | "connection_failed"
  | "denied"
  | "disk_limit"
  | "engine_unavailable"
  | "interrupted"
  | "invalid_request"
  | "lease_expired"
  | "not_found"
  | "not_home"
  | "out_of_memory"
  | "output_limit"
  | "sandbox_lost"
  | "service_failed"
  | "session_ended"
  | "spawn_failed"
  | "timeout"
  | "unsupported";

/** Result codes, the codes that never cross the mailbox, and whatever a newer watcher sends. */
export type ErrorCode = ResultErrorCode | "invalid_config" | "mailbox_busy" | "no_watcher" | (string & {});

/** The root of every error that Postern throws. `code` is stable; `message` is for people. */
export class PosternError extends Error {
  override name = "PosternError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** The `code` of a system error or a PosternError. */
export const codeOf = (error: unknown): string | undefined => (error as { code?: string } | undefined)?.code;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** A handler for the errors that a step expects, such as `ENOENT` from a file that may be absent. Throws any other. */
export const tolerate =
  (...codes: string[]) =>
  (error: unknown): undefined => {
    if (!codes.includes(codeOf(error) ?? "")) throw error;
  };

/** A handler for a failure that changes no outcome. `NODE_DEBUG=postern` shows it, after the step's name. */
export const debugFailure =
  (step: string) =>
  (error: unknown): undefined => {
    debuglog("postern")("%s: %s", step, messageOf(error));
  };

/** Keeps a PosternError, and gives any other error the code. */
export const asPosternError = (error: unknown, code: ErrorCode): PosternError =>
  error instanceof PosternError ? error : new PosternError(code, messageOf(error), { cause: error });

/** Why the local runner refuses further roots for file operations. */
export const FIXED_ROOTS =
  'on the local runner, fileRoots would open this machine\'s own folders: leave it out, or give the watcher "localFileRoots": true';
