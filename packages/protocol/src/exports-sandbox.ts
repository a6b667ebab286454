export { awakeTimeout, steadyMs } from "./awake-timeout.ts";
export { carry } from "./connection.ts";
export {
  type Endure,
  type Forget,
  type InputFrom,
  type InputTaken,
  type Keep,
  LINK_VERSION,
  REJOIN_SOCKET,
} from "./durable-messages.ts";
export { garbled } from "./frames.ts";
export type {
  ChannelRequest,
  Connect,
  Ending,
  FileOperation,
  Hello,
  Lend,
  Order,
  ServiceConnection,
  Spawn,
  Started,
  TerminalSize,
  Writes,
} from "./guest-messages.ts";
export { NODE_PORT, PROBE_EXIT, SEARCH_ARGUMENT } from "./guest-messages.ts";
export { Channel, MAX_DATA_BYTES, Multiplexer, type Stream, WINDOW_BYTES } from "./multiplexer.ts";
export { beatFrame, CIPHER, IV, KEY_BYTES, Pulse, SEALED_VARIABLE } from "./sealed-stream.ts";
export { layVariables, type Variables } from "./variables.ts";
