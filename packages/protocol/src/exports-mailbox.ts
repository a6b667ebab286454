export type { HostInfo, Progress, Result } from "./answers.ts";
export { type Control, ControlParser, type Signal } from "./control.ts";
export {
  asPosternError,
  codeOf,
  debugFailure,
  type ErrorCode,
  FIXED_ROOTS,
  messageOf,
  PosternError,
  tolerate,
} from "./errors.ts";
export { environment, home, MAX_DELAY_MS, milliseconds, text } from "./fields.ts";
export type { FileAction, FileRequest } from "./file-request.ts";
export {
  BORROWED_DIR,
  DEFAULT_MAILBOX,
  DEFAULT_PATH,
  DISPOSABLE_PARTS,
  DONE_FILE,
  EGRESS_DIR,
  EGRESS_SOCKET,
  HOME_DIR,
  HOME_PREFIX,
  HOST_FILE,
  homePath,
  LENT_DIR,
  MAX_NUMBER,
  NAME_SERVER,
  NO_ROUTE_SERVICE,
  PASS_TARGET,
  PROTOCOL,
  PROXY_PORT,
  PROXY_SERVICE,
  parseRequestFile,
  REPOSITORY_DIR,
  RUNTIME_DIR,
  requestFile,
  SYSTEM_CA_FILES,
  WORK_DIR,
} from "./names.ts";
export { EXIT_POSTERN, failure, type Outcome, parseExitCode, refusalLine } from "./outcome.ts";
export {
  type AttachRequest,
  type CancelRequest,
  type OpenRequest,
  parseRequest,
  type Request,
  type RequestInput,
  type RunInput,
  type RunRequest,
} from "./request.ts";
