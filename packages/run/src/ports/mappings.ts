import { isIPv6 } from "node:net";
import { PosternError, PROXY_PORT, quote } from "@postern/protocol";

/** A sandbox's port on the host's loopback. A `hostPort` of 0 takes any free one. */
export interface Publication {
  hostPort: number;
  port: number;
}

/** A service that the host reaches at `host:hostPort`, as a port on the sandbox's loopback. */
export interface Forward extends Publication {
  host: string;
}

export const OWN_NAMES = ["localhost", "127.0.0.1", "::1"];

const invalid = (flag: string, text: string, wayOut: string) =>
  new PosternError("invalid_config", `${flag} ${quote(text)} is not valid: ${wayOut}`);

/** Checks the two numbers of a mapping. */
function numbers(flag: string, text: string, inside: string, outside: string, leastOutside: number): Publication {
  const [port, hostPort] = [Number(inside), Number(outside)];
  if (port < 1 || port > 65535 || hostPort < leastOutside || hostPort > 65535) {
    throw invalid(flag, text, "a port is a number from 1 to 65535");
  }
  if (port === PROXY_PORT) throw invalid(flag, text, `port ${PROXY_PORT} inside is the proxy's: use another there`);
  return { hostPort, port };
}

/** Reads `[HOST_PORT:]PORT`, also as Docker's users write it for loopback. Throws `invalid_config`. */
export function parsePublication(text: string, flag = "-p"): Publication {
  const [, outside, inside] = /^(?:(?:(?:127\.0\.0\.1|localhost):)?(\d+):)?(\d+)(?:\/tcp)?$/.exec(text.trim()) ?? [];
  if (inside) return numbers(flag, text, inside, outside ?? inside, 0);
  if (/\/udp$/.test(text)) throw invalid(flag, text, "only TCP is carried");
  if (/\d[-,]\d/.test(text)) throw invalid(flag, text, "give one port at a time");
  const address = /^.+:\d+:\d+$/.test(text) ? "a port is published on loopback only, so " : "";
  throw invalid(flag, text, `${address}write PORT or HOST_PORT:PORT, as in 3000 or 8080:3000`);
}

/** Reads `[PORT:HOST:]HOST_PORT`. Throws `invalid_config`. */
export function parseForward(text: string): Forward {
  const [, inside, written = "localhost", outside] = /^(?:(\d+):([\w.-]+|\[.+\]):)?(\d+)$/.exec(text.trim()) ?? [];
  const host = written.replace(/^\[|\]$/g, "");
  if (outside && (host === written || isIPv6(host))) {
    return { ...numbers("--forward", text, inside ?? outside, outside, 1), host };
  }
  const [, first = "", last] = /^([\w.-]+):(\d+)$/.exec(text) ?? [];
  const meant = /^\d+$/.test(first) ? `${first}:localhost:${last}` : `${last}:${first}:${last}`;
  const example = last ? meant : "5432 or 5432:db.example.com:5432";
  throw invalid("--forward", text, `write HOST_PORT or PORT:HOST:HOST_PORT, as in ${example}`);
}

/** Reads each `--forward`. The same one twice counts once, but a port inside leads to one place. */
export function parseForwards(texts: readonly string[]): Forward[] {
  const byPort = new Map<number, Forward>();
  for (const text of texts) {
    const forward = parseForward(text);
    const { host, hostPort } = byPort.get(forward.port) ?? forward;
    if (host !== forward.host || hostPort !== forward.hostPort) {
      throw invalid("--forward", text, `port ${forward.port} inside already leads to ${host}:${hostPort}: use another`);
    }
    byPort.set(forward.port, forward);
  }
  return [...byPort.values()];
}
