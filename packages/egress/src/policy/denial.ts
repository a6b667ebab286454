import { type ServerResponse, STATUS_CODES } from "node:http";
import type { Socket } from "node:net";
import { codeOf, messageOf, PosternError, printable, shellLine } from "@postern/protocol";
import { destroyAfter, LINGER_MS } from "../upstream/early-reply.ts";

/** By reason. A 502 is a failure of the network, and any other a refusal. */
const STATUS = {
  bad_reply: 502,
  bad_request: 400,
  git_refused: 403,
  headers_too_large: 431,
  missing_key: 403,
  name_mismatch: 403,
  not_allowed: 403,
  over_budget: 400,
  private_address: 403,
  too_many_connections: 503,
  too_slow: 408,
  unknown_protocol: 403,
  unknown_route: 404,
  unreachable: 502,
  unresolved: 502,
  untrusted_proxy: 403,
  upstream_proxy: 502,
};

/** Why a request goes no further: a refusal by policy, or a failure of the network. */
export class Denial extends PosternError {
  readonly status: number;
  /** The rule that would allow it. */
  readonly allow?: string;
  /** The name for `--add-host`, where the sandbox may have meant itself. */
  readonly addHost?: string;
  /** The agent made this call by itself, so the user need not hear of it. */
  background = false;

  constructor(reason: keyof typeof STATUS, message: string, allow?: string, addHost?: string) {
    super(reason, message);
    this.status = STATUS[reason];
    this.allow = allow;
    this.addHost = addHost;
  }

  get event(): "refused" | "failed" {
    return this.status === 502 ? "failed" : "refused";
  }
}

/** A network error in a few words. One from trying several addresses has a code and no message. */
export const causeOf = (error: unknown): string => messageOf(error).trim() || (codeOf(error) ?? "unknown error");

export function asDenial(error: unknown): Denial {
  if (error instanceof Denial) return error;
  const reason = /^(HPE_|Z_|ERR_)/.test(codeOf(error) ?? "") ? "bad_reply" : "unreachable";
  return new Denial(reason, `the exchange with the server broke off: ${causeOf(error)}`);
}

const request = (rule: string): string =>
  `ask your user to run \`${shellLine(["postern", "allow", rule])}\` on the host`;

export const addHostAdvice = (name: string): string =>
  `for a server in the sandbox, start with ${shellLine(["--add-host", name])}`;

function render(denial: Denial, json: boolean): { headers: Record<string, string>; body: string } {
  const advice = denial.allow
    ? `; ${request(denial.allow)}, or to start with ${shellLine(["--allow", denial.allow])}`
    : "";
  const orInside = denial.addHost ? `; ${addHostAdvice(denial.addHost)}` : "";
  const message = `postern: ${printable(denial.message)}${advice}${orInside}`;
  // The model APIs' clients all show `error.message` to their user.
  const error = { type: denial.code, code: denial.status, message };
  const body = `${json ? JSON.stringify({ type: "error", error }) : message}\n`;
  const headers = {
    "Content-Type": json ? "application/json" : "text/plain; charset=utf-8",
    "Content-Length": String(Buffer.byteLength(body)),
    "Postern-Reason": denial.code,
  };
  return { headers, body };
}

export function denyRequest(response: ServerResponse, denial: Denial, json: boolean): void {
  const { headers, body } = render(denial, json);
  // Codex and Gemini CLI show a 400 and stop. Claude Code tries again with fewer features, but stops at a 402.
  const status = denial.code === "over_budget" && response.req.headers["anthropic-version"] ? 402 : denial.status;
  response.writeHead(status, STATUS_CODES[status], headers).end(body);
}

/** Closes after some last words. It reads on for a moment, or a client that is still writing would never see them. */
export function hangUp(socket: Socket, lastWords: string | Buffer): void {
  if (!socket.writable) {
    socket.destroy();
    return;
  }
  destroyAfter(socket, LINGER_MS);
  socket.resume().end(lastWords);
}

export function denyConnection(socket: Socket, denial: Denial): void {
  const { headers, body } = render(denial, false);
  const lines = Object.entries({ ...headers, Connection: "close" }).map(([name, value]) => `${name}: ${value}\r\n`);
  // Of a refused CONNECT, most clients show no more than the status line.
  const phrase = `${STATUS_CODES[denial.status]}${denial.allow ? ` by postern: ${request(denial.allow)}` : ""}`;
  hangUp(socket, `HTTP/1.1 ${denial.status} ${phrase}\r\n${lines.join("")}\r\n${body}`);
}
