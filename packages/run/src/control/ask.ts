import { once } from "node:events";
import { type ClientRequest, request as httpRequest, type IncomingMessage } from "node:http";
import { Socket } from "node:net";
import { createInterface } from "node:readline";
import { awakeTimeout, codeOf, debugFailure, PosternError, quote } from "@postern/protocol";
import { socketAddress } from "@postern/system";
import type { ControlReply } from "./control-server.ts";

/** How long a process may take to acknowledge a request. Its answer may take any time. */
export const ACKNOWLEDGE_MS = 10_000;

export interface AskOptions<Event> {
  onEvent?(event: Event): void;
  /** Hangs up. */
  signal?: AbortSignal | undefined;
}

export type ControlRequest = { op: string; [field: string]: unknown };

async function post(path: string, { op, ...body }: ControlRequest, signal?: AbortSignal): Promise<ClientRequest> {
  const socket = new Socket({ ...(signal && { signal }) }).on("error", debugFailure("calling a control socket"));
  try {
    await once(socket.connect(socketAddress(path, socket)), "connect");
  } catch (error) {
    socket.destroy();
    const message = `nothing answers at ${quote(path)} (${codeOf(error)}): check that it still runs, as this user`;
    throw new PosternError("not_found", message);
  }
  return httpRequest({ method: "POST", path: `/${op}`, createConnection: () => socket })
    .on("error", debugFailure(`asking for ${op}`))
    .end(JSON.stringify(body));
}

/** Leaves a request for a process that is stopped, which carries it out when it goes on. */
export async function leave(path: string, request: ControlRequest): Promise<void> {
  const sent = await post(path, request);
  await once(sent, "finish");
  sent.destroy();
}

function failureOf(error: unknown, path: string): PosternError {
  if (error instanceof SyntaxError || codeOf(error)?.startsWith("HPE_")) {
    return new PosternError("invalid_config", `${quote(path)} is not a control socket: check the path`);
  }
  return new PosternError("interrupted", `no answer came from ${quote(path)}`);
}

/**
 * Sends one request to the control socket at `path`, and gives the answer. Throws `not_found` when nothing listens
 * there, `timeout` when the other side is stuck, and `interrupted` when it leaves first.
 */
export async function ask<Answer, Event = never>(
  path: string,
  request: ControlRequest,
  { onEvent, signal }: AskOptions<Event> = {},
): Promise<Answer> {
  const sent = await post(path, request, signal);
  return new Promise<Answer>((resolve, reject) => {
    const fail = (error?: unknown) => reject(failureOf(error, path));
    const stuck = `the process at ${quote(path)} does not answer: if it is suspended, resume it`;
    const stopTimer = awakeTimeout(ACKNOWLEDGE_MS, () => reject(new PosternError("timeout", stuck)));
    const take = (line: string) => {
      try {
        const reply: ControlReply = JSON.parse(line);
        if ("event" in reply) onEvent?.(reply.event as Event);
        else if ("error" in reply) reject(new PosternError(reply.error.code, reply.error.message));
        else resolve(reply.answer as Answer);
      } catch (error) {
        fail(error);
      }
    };
    sent.once("error", fail).once("close", stopTimer);
    sent.once("response", (response: IncomingMessage) => {
      stopTimer();
      createInterface({ input: response }).on("line", take).on("error", fail).once("close", fail);
      response.on("error", fail);
    });
  }).finally(() => sent.destroy());
}
