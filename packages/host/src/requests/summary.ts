import type { TerminalSize } from "@postern/protocol/guest-messages";
import { clip } from "@postern/protocol/printable";
import type { Request } from "@postern/protocol/request";

/** What is kept and shown of a request: bounded in size, and free of secrets. The claims file stores it. */
export interface Summary {
  n: number;
  /** When it was claimed, in ISO 8601. */
  time: string;
  /** Absent for a request that could not be read. */
  op?: Request["op"];
  whoami?: string | undefined;
  last?: boolean;
  /** The command, or for other operations a description in the same form. */
  argv: string[];
  cwd?: string;
  env?: Record<string, string>;
  image?: string | undefined;
  home?: string | undefined;
  profile?: string | undefined;
  sandbox?: number | undefined;
  /** The size at the start, for an interactive run. */
  terminal?: TerminalSize | undefined;
  plain?: boolean;
}

const SECRET_NAME = /key|token|secret|pass|credential|auth|cookie|session|private/i;
const BUDGET_CHARACTERS = 16 * 1024;

function bounded(words: string[]): string[] {
  let left = BUDGET_CHARACTERS;
  const kept: string[] = [];
  for (const word of words) {
    if (left <= 0) return [...kept, "…"];
    kept.push(clip(word, left));
    left -= word.length + 1;
  }
  return kept;
}

function maskedEnv(env: Record<string, string>): Record<string, string> {
  const entries = Object.entries(env).map(([name, value]) => `${name}=${SECRET_NAME.test(name) ? "***" : value}`);
  return Object.fromEntries(bounded(entries).map((entry) => [...entry.split(/=(.*)/s, 2), ""]));
}

function details(request: Request): Pick<Summary, "argv"> & Partial<Summary> {
  switch (request.op) {
    case "run": {
      const { argv, cwd, env, home, profile, sandbox, terminal } = request;
      const how = { home, profile, sandbox, terminal, ...(request.plain && { plain: true }) };
      return { argv: bounded(argv), cwd: clip(cwd, 4096), env: maskedEnv(env), ...how };
    }
    case "open":
      return { argv: ["open"], home: request.home, profile: request.profile };
    case "file":
      return { argv: bounded(["file", request.action, request.path]), sandbox: request.sandbox };
    default:
      return { argv: [request.op, String(request.target)] };
  }
}

export function summarise(n: number, request?: Request, more: Partial<Summary> = {}): Summary {
  const known = request && { op: request.op, whoami: request.whoami, last: request.last, ...details(request) };
  return { n, time: new Date().toISOString(), argv: [], ...known, ...more };
}
