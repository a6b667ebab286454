import {
  debugFailure,
  PosternError,
  parseDocument,
  parseExitCode,
  parseRequestFile,
  quote,
  requestFile,
} from "@postern/protocol";
import { type Folder, readHostFile } from "@postern/system";
import { readResult } from "./follower.ts";
import { waitsFor } from "./liveness.ts";

const MAX_REQUEST_BYTES = 64 * 1024 * 1024;

const TAG_LENGTH = 8;

/** A request's number is used again in the next session, so an id also has the end of its session's name. */
export const sandboxId = (session: string, n: number): string => `${session.slice(-TAG_LENGTH)}-${n}`;

/** The number of the request that holds a sandbox, given its id or that number itself. */
export function holderOf(id: string, session: string): number {
  const [, tag, n] = /^(?:(\w{8})-)?(\d{1,15})$/.exec(id) ?? [];
  if (n === undefined) {
    throw new PosternError("invalid_request", `${quote(id)} is not a sandbox's id: take one from \`postern ps\``);
  }
  if (tag === undefined || session.endsWith(tag)) return Number(n);
  throw new PosternError("sandbox_lost", `sandbox ${id} is not of this mailbox's session: open another`);
}

export interface Listed {
  n: number;
  state: "waiting" | "running" | "ended";
  exit?: number | undefined;
  /** For one that waits, once the watcher has said. */
  waitsFor?: string | undefined;
  /** Of the sandbox that an `open` holds. */
  id?: string | undefined;
  op: string;
  whoami?: string;
  argv: string[];
  /** Whether it is on a launcher's terminal. */
  terminal: boolean;
  /** Whether it reads what a launcher feeds it. */
  stdin: boolean;
  keepBytes?: number;
  durable?: true;
}

/** A request's fields as they were written, or once it has ended those of its summary. None if it cannot be read. */
export function fieldsOf(folder: Folder, n: number): Record<string, unknown> {
  for (const part of ["json", "summary"] as const) {
    try {
      const found = folder.read(requestFile(n, part), MAX_REQUEST_BYTES);
      if (found?.size) return Object(parseDocument(found.bytes));
    } catch (error) {
      debugFailure("reading a request")(error);
    }
  }
  return {};
}

/** What the mailbox's files say of one request; undefined when it has none. */
export function describeRequest(folder: Folder, n: number, host = readHostFile(folder)): Listed | undefined {
  // The name of a request that is being answered is free for a moment.
  if (!folder.stat(requestFile(n, "json")) && !folder.stat(requestFile(n, "out"))) return undefined;
  const fields = fieldsOf(folder, n);
  const { op, whoami, argv, terminal, stdin, keepBytes, durable } = fields;
  // After `done`, a service leaves only the name of an `.exit`.
  const ended = folder.stat(requestFile(n, "exit")) !== undefined;
  const state = ended ? "ended" : folder.stat(requestFile(n, "out")) ? "running" : "waiting";
  return {
    n,
    state,
    waitsFor: state === "waiting" ? waitsFor(fields, host) : undefined,
    id: op === "open" && host ? sandboxId(host.session, n) : undefined,
    exit: parseExitCode(folder.readText(requestFile(n, "exit")) ?? "") ?? readResult(folder, n)?.exit,
    op: typeof op === "string" ? op : "run",
    ...(typeof whoami === "string" && { whoami }),
    argv: Array.isArray(argv) ? argv.map(String) : [],
    terminal: Boolean(terminal),
    stdin: Boolean(stdin || terminal),
    ...(durable === true && { durable }),
    ...(typeof keepBytes === "number" && { keepBytes }),
  };
}

/** The requests that wait or run, and with `all` the ended ones whose files remain. */
export function listRequests(folder: Folder, all: boolean): Listed[] {
  const names = new Set(folder.list());
  const host = readHostFile(folder);
  return [...names]
    .flatMap((name) => parseRequestFile(name) ?? [])
    .filter(({ n, part }) => part === "json" && (all || !names.has(requestFile(n, "exit"))))
    .sort((one, other) => one.n - other.n)
    .flatMap(({ n }) => describeRequest(folder, n, host) ?? []);
}
