import { StringDecoder } from "node:string_decoder";
import { codeOf, debugFailure, type Result, SIGNALS, type Stream } from "@postern/protocol";
import * as check from "./arguments.ts";
import { bytesOf, type Call } from "./call.ts";
import { Capture, tooMuch } from "./capture.ts";
import { abortedBy, failureOf, outputLimit } from "./errors.ts";
import { callIn, cancel, processFields, type Scope } from "./scope.ts";
import type {
  Command,
  CommandEvent,
  CommandHandle,
  CommandOptions,
  CommandResult,
  Commands,
  Decoded,
  Encoding,
  Signal,
} from "./types/commands.ts";

const STREAMS = ["stdout", "stderr"] as const;
const STOPS = ["timeout", "aborted", "out_of_memory", "output_limit"] as const;
const signalName = check.oneOf(...SIGNALS);

export const commandChecks = {
  ...check.processChecks,
  stdin: check.content,
  timeoutMs: check.duration,
  signal: check.abortSignal,
  encoding: check.encoding,
  plain: check.flag,
  mergeStderr: check.flag,
  maxOutputBytes: check.memorySize,
  onEvent: check.callback,
};

type Data = string | Uint8Array;

/** A command's two streams on their way to its events and its result. */
class Output {
  readonly #onEvent: ((event: CommandEvent<Data>) => unknown) | undefined;
  readonly #mayCut: boolean;
  readonly #captures: Record<Stream, Capture>;
  readonly #decoders: Record<Stream, StringDecoder> | undefined;

  constructor({ encoding, maxOutputBytes, onEvent }: CommandOptions<Encoding>) {
    const isText = encoding !== "bytes";
    this.#onEvent = onEvent;
    this.#mayCut = maxOutputBytes !== undefined;
    this.#captures = { stdout: new Capture(maxOutputBytes, isText), stderr: new Capture(maxOutputBytes, isText) };
    this.#decoders = isText ? { stdout: new StringDecoder(), stderr: new StringDecoder() } : undefined;
  }

  add(chunk: Buffer, stream: Stream): unknown {
    return this.#pass(this.#decoders ? this.#decoders[stream].write(chunk) : chunk, stream);
  }

  /** Throws when the command was lost rather than stopped, or its output was cut unasked. */
  async conclude(answer: Result, signal: AbortSignal | undefined): Promise<CommandResult<Data>> {
    const stoppedBy = STOPS.find((code) => code === answer.error);
    if (answer.error && !stoppedBy && answer.error !== "not_home") throw failureOf(answer);
    const ending = { exitCode: answer.exit, timedOut: stoppedBy === "timeout" };
    const inTurn = (passing: unknown) =>
      signal?.aborted ? void Promise.resolve(passing).catch(debugFailure("onEvent after an abort")) : passing;
    for (const stream of STREAMS) {
      await inTurn(this.#pass(this.#decoders?.[stream].end() ?? "", stream));
    }
    await inTurn(this.#onEvent?.({ type: "exited", ...ending }));
    const { stdout, stderr } = this.#captures;
    const result = {
      ...ending,
      stdout: this.#decoders ? stdout.text() : stdout.bytes(),
      stderr: this.#decoders ? stderr.text() : stderr.bytes(),
      truncated: stdout.truncated || stderr.truncated || stoppedBy === "output_limit",
      ...(stoppedBy && { stoppedBy }),
      ...(answer.notices && { notices: answer.notices }),
    };
    // The command itself has run to its end, so its output must not be lost.
    if (answer.error === "not_home") throw Object.assign(failureOf(answer), { result });
    if (signal?.aborted) throw Object.assign(abortedBy(signal), { result });
    if (this.#mayCut) return result;
    if (stoppedBy === "output_limit") throw outputLimit(failureOf(answer).message, result);
    return this.#wholeOnly(result);
  }

  /** Whoever streams has had all of the output, and gets the error only by reading a field that is cut. */
  #wholeOnly(result: CommandResult<Data>): CommandResult<Data> {
    const whole = { ...result };
    for (const stream of STREAMS.filter((name) => this.#captures[name].truncated)) {
      const fail = () => {
        throw outputLimit(tooMuch(`the command's ${stream}`, "take it from onEvent, send it to a file"), result);
      };
      if (!this.#onEvent) fail();
      Object.defineProperty(whole, stream, { get: fail });
    }
    return whole;
  }

  #pass(data: Data, type: Stream): unknown {
    if (data.length === 0) return undefined;
    this.#captures[type].add(data);
    return this.#onEvent?.({ type, data });
  }
}

export interface Running<T> {
  call: Call;
  result: Promise<CommandResult<T>>;
}

/** Sends a command whose options have been checked. `more` is laid over its request; with `progress` it gets a pid. */
export async function sendCommand<E extends Encoding = "utf8">(
  scope: Scope,
  command: Command,
  options: CommandOptions<E>,
  more: object = {},
): Promise<Running<Decoded<E>>> {
  const { stdin, timeoutMs, signal, plain, mergeStderr, onEvent } = options;
  const request = {
    ...processFields(scope, check.argvOf(command), options),
    timeoutMs,
    plain,
    ...(mergeStderr && { mergeStderr }),
    ...more,
  };
  const output = new Output(options as CommandOptions<Encoding>);
  const call = await callIn(scope, request, {
    input: stdin,
    signal,
    onStarted: onEvent && ((pid) => onEvent({ type: "started", pid })),
    onOutput: (chunk, stream) => output.add(chunk, stream),
  });
  const result = call.ended.then((answer) => output.conclude(answer, signal));
  // Whoever waits for it gets the error, and nobody has to.
  result.catch(debugFailure("a command"));
  return { call, result: result as Promise<CommandResult<Decoded<E>>> };
}

/** Like `sendCommand`, but waits for the start, and rejects when there is none. */
export async function startCommand<E extends Encoding = "utf8">(
  scope: Scope,
  command: Command,
  options: CommandOptions<E>,
  more: object = {},
): Promise<Running<Decoded<E>>> {
  const running = await sendCommand(scope, command, options, { ...more, progress: true });
  if (!(await running.call.started)) await running.result;
  return running;
}

/** A cancel may fail because its command has ended. If the mailbox did not take it, the command may well go on. */
function throwIfUnsent(error: unknown): void {
  if (codeOf(error) === "denied") throw error;
  debugFailure("cancelling")(error);
}

function handleOf<T>(
  scope: Scope,
  { call, result }: Running<T>,
  options: { stdin?: unknown; onEvent?: unknown },
): CommandHandle<T> {
  let open = options.stdin === undefined;
  async function kill(signal?: Signal): Promise<void> {
    if (signal === undefined) {
      call.stop();
      // The call ends only after its sink has, and the sink may be the one that waits here.
      await (options.onEvent && !call.over ? cancel(scope, call.n).catch(throwIfUnsent) : call.settled());
      return;
    }
    signalName(signal, "signal");
    call.control({ action: "signal", signal });
  }
  return {
    request: call.n,
    pid: call.pid,
    async write(data) {
      check.data(data, "data");
      if (!open) throw check.invalid("data", "cannot follow endInput() or the stdin option: write before the end");
      await call.write(bytesOf(data));
    },
    async endInput() {
      if (!open) return;
      open = false;
      await call.endInput();
    },
    kill,
    wait: () => result,
    [Symbol.asyncDispose]: () => kill(),
  };
}

export const commandsOf = (scope: Scope): Commands => ({
  async run(command, options = {}) {
    check.checkOptions(options, commandChecks);
    return (await sendCommand(scope, command, options)).result;
  },
  async spawn(command, options = {}) {
    check.checkOptions(options, commandChecks);
    return handleOf(scope, await startCommand(scope, command, options, { stdin: true }), options);
  },
});
