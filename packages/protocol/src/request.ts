import * as z from "zod";
import { PosternError } from "./errors.ts";
import {
  commonFields,
  environment,
  fileRoots,
  home,
  milliseconds,
  requestNumber,
  terminalSide,
  text,
} from "./fields.ts";
import { type FileRequest, fileRequest } from "./file-request.ts";
import { WORK_DIR } from "./names.ts";
import { validate } from "./validate.ts";

const sandboxFields = {
  home: home.optional().describe("The private home, relative to the record root; state/sandbox/default if absent"),
  temporaryHome: z.boolean().optional().describe("An empty home that is removed with the sandbox, in place of home"),
  profile: text.max(200).optional().describe("One of the host's named profiles"),
  branch: text
    .min(1)
    .max(200)
    .optional()
    .describe("Work in a private checkout of this branch, made from HEAD if it is new"),
};

const runRequest = z.strictObject({
  op: z.literal("run").default("run"),
  argv: z.array(text).min(1).describe("The command, run as is, with no shell and no image entrypoint"),
  env: environment.default({}).describe("The complete environment; HOME and PATH are added when missing"),
  cwd: text.min(1).default(WORK_DIR).describe("The working directory inside; a relative one starts at /work"),
  ...sandboxFields,
  interactive: z.boolean().default(false).describe("On a terminal, or captured"),
  inherit: z.boolean().default(false).describe("Put the image's ENV and the sandbox's own variables beneath env"),
  stdin: z.boolean().default(false).describe("Feed req-N.in until eof"),
  terminal: z
    .strictObject({ cols: terminalSide, rows: terminalSide })
    .optional()
    .describe("The launcher's terminal; needs interactive, implies stdin"),
  jobControl: z
    .boolean()
    .optional()
    .describe("With terminal: Ctrl-Z stops the command, and a mark in the output says so"),
  plain: z.boolean().default(false).describe("Write to a fresh 80x24 terminal, and keep only the text"),
  mergeStderr: z.boolean().default(false).describe("Give stderr the same pipe as stdout, which keeps their order"),
  progress: z.boolean().default(false).describe("Report the start, and how much of .in was taken, in req-N.progress"),
  timeoutMs: milliseconds.optional().describe("Counted from the start of the process"),
  sandbox: requestNumber.optional().describe("Run inside the sandbox of this open or run request"),
  keepBytes: z
    .int()
    .min(64 * 1024)
    .optional()
    .describe("Only this much of the end of req-N.out and req-N.err is sure to stay; the rest may become a hole"),
  ...commonFields,
});

const openRequest = z.strictObject({
  op: z.literal("open"),
  defaults: z
    .strictObject({ env: environment.optional(), cwd: text.min(1).optional(), fileRoots: fileRoots.optional() })
    .optional()
    .describe("Kept for launchers that join the sandbox, which put them into their own requests"),
  ...sandboxFields,
  ...commonFields,
});
const cancelRequest = z.strictObject({ op: z.literal("cancel"), target: requestNumber, ...commonFields });
const attachRequest = z.strictObject({
  op: z.literal("attach"),
  target: requestNumber,
  stdin: z.boolean().default(false).describe("Feed req-N.in, and its eof, to the target"),
  progress: z.boolean().default(false),
  ...commonFields,
});

const connectRequest = z.strictObject({
  op: z.literal("connect"),
  sandbox: requestNumber.describe("The request that holds the sandbox"),
  port: z.int().min(1).max(65535).describe("A port on that sandbox's own loopback"),
  stdin: z.literal(true).default(true).describe("The server gets req-N.in, and its eof as a half-close"),
  progress: z.boolean().default(false),
  timeoutMs: milliseconds.optional(),
  ...commonFields,
});

export const requestSchemas = {
  run: runRequest,
  open: openRequest,
  cancel: cancelRequest,
  attach: attachRequest,
  file: fileRequest,
  connect: connectRequest,
};

type Schema = (typeof requestSchemas)[keyof typeof requestSchemas];
export type RunRequest = z.output<typeof runRequest>;
export type OpenRequest = z.output<typeof openRequest>;
export type CancelRequest = z.output<typeof cancelRequest>;
export type AttachRequest = z.output<typeof attachRequest>;
export type Request = z.output<Schema>;
/** A request as a launcher writes it. */
export type RequestInput = z.input<Schema>;
export type RunInput = z.input<typeof runRequest>;

export type Op = keyof typeof requestSchemas;
/** The request of each operation. */
export type Requests = { [O in Op]: z.output<(typeof requestSchemas)[O]> };

const twoHomes = ({ home, temporaryHome }: RunRequest | OpenRequest): string | undefined =>
  temporaryHome && home !== undefined ? "home and temporaryHome exclude each other: keep one" : undefined;

function conflictIn(run: RunRequest): string | undefined {
  if (run.argv[0] === "") return "argv[0] must not be empty: name the program to run";
  if (run.terminal && !run.interactive) return 'terminal needs "interactive": true';
  if (run.plain && run.interactive) return "plain and interactive exclude each other: keep one";
  if (run.stdin && run.interactive && !run.terminal) return "stdin needs terminal in an interactive run";
  if (run.durable && run.interactive && !run.terminal) return "durable needs terminal in an interactive run";
  if (run.sandbox === undefined) return undefined;
  if (run.home !== undefined) return "home is chosen when a sandbox is opened: leave it out beside sandbox";
  if (run.temporaryHome) return "temporaryHome is chosen when a sandbox is opened: leave it out beside sandbox";
  if (run.branch !== undefined) return "branch is chosen when a sandbox is opened: leave it out beside sandbox";
  if (run.profile !== undefined) return "profile is chosen when a sandbox is opened: leave it out beside sandbox";
  return undefined;
}

function pathsOf(request: FileRequest): string[] {
  if (request.action === "writeMany") return request.files.map(({ path }) => path);
  return "to" in request ? [request.path, request.to] : [request.path];
}

/** All that differs between operations, apart from how the watcher carries each out. */
interface Operation<R> {
  /**
   * - `command`: its output is a command's, which the console shows and the journal keeps.
   * - `transfer`: it moves data to or from a sandbox, and is shown as one line.
   * - `hold`: it keeps a sandbox for others, and does no work there.
   * - `follow`: it only passes input to another request, so a watcher that drains does not wait for it.
   * - `stop`: it is the way out of waiting and of every limit, so it is subject to neither.
   */
  role: "command" | "transfer" | "hold" | "follow" | "stop";
  /** The request that it works on, or in whose sandbox. Without one, it needs a sandbox of its own. */
  target(request: R): number | undefined;
  /** What it does, in the form of a command. */
  words(request: R): string[];
  /** What is wrong with its fields taken together. */
  conflict?(request: R): string | undefined;
}

const OPERATIONS: { [O in Op]: Operation<Requests[O]> } = {
  run: {
    role: "command",
    target: ({ sandbox }) => sandbox,
    words: ({ argv }) => argv,
    conflict: (run) => twoHomes(run) ?? conflictIn(run),
  },
  open: { role: "hold", target: () => undefined, words: () => ["open"], conflict: twoHomes },
  cancel: { role: "stop", target: ({ target }) => target, words: ({ target }) => ["cancel", `${target}`] },
  attach: { role: "follow", target: ({ target }) => target, words: ({ target }) => ["attach", `${target}`] },
  file: {
    role: "transfer",
    target: ({ sandbox }) => sandbox,
    words: (request) => ["file", request.action, ...pathsOf(request)],
  },
  connect: { role: "transfer", target: ({ sandbox }) => sandbox, words: ({ port }) => ["connect", `${port}`] },
};

const operationOf = (request: Request): Operation<Request> => OPERATIONS[request.op];

/** Undefined for a request that could not be read, and for an operation that only another version has. */
export const roleOf = ({ op = "" }: { op?: string | undefined }) =>
  Object.hasOwn(OPERATIONS, op) ? OPERATIONS[op as Op].role : undefined;
export const targetOf = (request: Request): number | undefined => operationOf(request).target(request);
export const wordsOf = (request: Request): string[] => operationOf(request).words(request);

export const opSchema = z.enum(Object.keys(OPERATIONS) as Op[]);
const withOp = z.object({ op: opSchema.default("run") });

/** Checks a parsed `req-N.json` and fills in its defaults, or throws `invalid_request`. */
export function parseRequest(value: unknown): Request {
  const { op } = validate(withOp, value, "invalid_request");
  const request = validate<Request>(requestSchemas[op], value, "invalid_request");
  const conflict = operationOf(request).conflict?.(request);
  if (conflict) throw new PosternError("invalid_request", conflict);
  return request;
}
