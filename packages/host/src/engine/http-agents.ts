import { Agent, type AgentOptions, type ClientRequestArgs } from "node:http";
import { connect, type Socket } from "node:net";
import { inspect } from "node:util";
import { readingInPlace } from "@postern/system";

const IDLE_CONNECTION_MS = 5000;

/** For a unix socket. With no server name to work out, Node skips compiling its large pattern for IPv6 addresses. */
export class SocketAgent extends Agent {
  constructor(keepAlive: boolean) {
    super({ keepAlive, timeout: IDLE_CONNECTION_MS, servername: "" } as AgentOptions);
  }

  // dockerode formats every call's options for its debug log, to any depth, even when that log is off.
  [inspect.custom](): string {
    return "SocketAgent";
  }
}

/**
 * For attached streams, whose `data` is valid only until its listener returns. A new buffer for each read would have
 * the garbage collector take as much time as the copying.
 */
export class AttachAgent extends SocketAgent {
  constructor() {
    super(false);
  }

  override createConnection({ socketPath }: ClientRequestArgs): Socket {
    return readingInPlace((onread) => connect({ path: socketPath as string, onread }));
  }
}

const HEADER_BYTES = 8;
const STDERR = 2;

/**
 * Splits an attach stream into stdout and stderr, without copying or buffering. dockerode's `demuxStream` buffers
 * without bound and recurses once a frame.
 */
export function demultiplexer(stdout: (chunk: Buffer) => void, stderr: (chunk: Buffer) => void) {
  const header = Buffer.alloc(HEADER_BYTES);
  let headerBytes = 0;
  let missing = 0;
  return (chunk: Buffer): void => {
    for (let at = 0; at < chunk.length; ) {
      if (missing === 0) {
        const copied = chunk.copy(header, headerBytes, at);
        at += copied;
        headerBytes = (headerBytes + copied) % HEADER_BYTES;
        if (headerBytes === 0) missing = header.readUInt32BE(4);
      } else {
        const piece = chunk.subarray(at, at + missing);
        at += piece.length;
        missing -= piece.length;
        (header[0] === STDERR ? stderr : stdout)(piece);
      }
    }
  };
}
