export { type HostInfo, type Progress, type Result, resultSchema } from "./answers.ts";
export { awakeTimeout, MAX_DELAY_MS, steadyMs } from "./awake-timeout.ts";
export { carry } from "./connection.ts";
export { type Control, ControlParser } from "./control.ts";
export { DocumentError, decodeText, parseConfig, parseDocument } from "./document.ts";
export {
  type Endure,
  type Forget,
  type InputFrom,
  type InputTaken,
  type Keep,
  LINK_VERSION,
  REJOIN_SOCKET,
} from "./durable-messages.ts";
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
export { environment, home, milliseconds, text } from "./fields.ts";
export type { FileAction, FileRequest } from "./file-request.ts";
export { frameWriter, garbled, LINK_DIR, LINK_SOCKET, LINK_VARIABLE } from "./frames.ts";
export type {
  ChannelRequest,
  Connect,
  Ending,
  FileOperation,
  ForegroundJob,
  Hello,
  Lend,
  Order,
  Ping,
  ServiceConnection,
  Spawn,
  Started,
  TerminalSize,
  Writes,
} from "./guest-messages.ts";
export { NODE_PORT, PROBE_EXIT, SEARCH_ARGUMENT } from "./guest-messages.ts";
export { controlKey, SIGNALS, type Signal, SUSPENDED_MARK } from "./job-control.ts";
export { Channel, MOST_READ_BYTES, Multiplexer, type Stream, WINDOW_BYTES } from "./multiplexer.ts";
export {
  BORROWED_DIR,
  DEFAULT_MAILBOX,
  DEFAULT_PATH,
  DISPOSABLE_PARTS,
  DONE_FILE,
  EGRESS_DIR,
  EGRESS_OFFER,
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
  PROGRESS_STEP_BYTES,
  PROTOCOL,
  PROXY_PORT,
  PROXY_SERVICE,
  parseRequestFile,
  REPOSITORY_DIR,
  type RequestPart,
  RUNTIME_DIR,
  requestFile,
  SYSTEM_CA_FILES,
  WORK_DIR,
} from "./names.ts";
export { EXIT_POSTERN, failure, type Outcome, parseExitCode, refusalLine } from "./outcome.ts";
export { clip, printable, quote, shellLine } from "./printable.ts";
export {
  type AttachRequest,
  type CancelRequest,
  type Op,
  type OpenRequest,
  opSchema,
  parseRequest,
  type Request,
  type RequestInput,
  type Requests,
  type RunInput,
  type RunRequest,
  roleOf,
  targetOf,
  wordsOf,
} from "./request.ts";
export { beatFrame, CIPHER, IV, KEY_BYTES, Pulse, SEALED_VARIABLE } from "./sealed-stream.ts";
export { plainText, TextFilter } from "./text-filter.ts";
export { userPath } from "./user-path.ts";
export { validate } from "./validate.ts";
export { layVariables, type Variables } from "./variables.ts";
