import { once } from "node:events";
import { Agent, type AgentOptions, get, type RequestOptions } from "node:http";
import { get as getSecurely, Agent as HttpsAgent } from "node:https";
import { connect, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { awakeTimeout, debugFailure, PosternError } from "@postern/protocol";
import { readingInPlace } from "@postern/system";
import type { DockerOptions } from "dockerode";

const ANSWER_WITHIN_MS = 3000;
const IDLE_CONNECTION_MS = 5000;

/** With no server name to work out, Node skips compiling its large pattern for IPv6 addresses. */
const FOR_A_SOCKET = { timeout: IDLE_CONNECTION_MS, servername: "" } as AgentOptions;

/**
 * On a unix socket, the `data` of a `stream` is valid only until its listener returns. A new buffer for each read would
 * have the garbage collector take as much time as the copying.
 */
export function agentFor({ socketPath, protocol }: DockerOptions, use: "calls" | "one call" | "stream"): Agent {
  if (!socketPath) return protocol === "https" ? new HttpsAgent() : new Agent();
  const agent = new Agent({ ...FOR_A_SOCKET, keepAlive: use === "calls" });
  const createConnection = (): Socket => readingInPlace((onread) => connect({ path: socketPath, onread }));
  return use === "stream" ? Object.assign(agent, { createConnection }) : agent;
}

/**
 * The answer to a question that any living engine has at once. Throws `timeout` for one that is silent. It does without
 * dockerode, which takes longer to load than a native sandbox takes to start, and asks on a new connection, since an
 * engine that is shutting down still answers on its old ones.
 */
export async function askEngine(options: DockerOptions, path: string): Promise<string> {
  const late = new AbortController();
  const callOff = awakeTimeout(ANSWER_WITHIN_MS, () => late.abort());
  // An IPv6 address keeps its brackets for dockerode, and Node would take it for a name.
  const address = { ...options, host: options.host?.replace(/^\[|\]$/g, ""), protocol: undefined };
  const call = { ...address, path, agent: agentFor(options, "one call"), signal: late.signal };
  try {
    const request = (options.protocol === "https" ? getSecurely : get)(call as RequestOptions);
    const [response] = await once(request.on("error", debugFailure(`asking for ${path}`)), "response");
    const answer = await text(response);
    if (response.statusCode !== 200) throw Object.assign(new Error(answer), { statusCode: response.statusCode });
    return answer;
  } catch (error) {
    throw late.signal.aborted ? new PosternError("timeout", "the engine is silent") : error;
  } finally {
    callOff();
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
