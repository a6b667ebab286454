import type { IncomingMessage } from "node:http";

const MOST_IN_A_ROW = 100;
const PAUSE_MS = 1000;

/**
 * While npm has requests queued, it repeats a refused CONNECT without end: only a tunnel that opens takes one off its queue.
 * Its agent is known by these headers. Call what this returns on each refusal, to learn whether the client is in that loop.
 */
export function watchRefusals(): (request: IncomingMessage) => boolean {
  let [count, last] = [0, 0];
  return ({ headers }) => {
    if (headers["user-agent"] || !headers["proxy-connection"]) return false;
    const now = performance.now();
    [count, last] = [now - last < PAUSE_MS ? count + 1 : 1, now];
    return count > MOST_IN_A_ROW;
  };
}
