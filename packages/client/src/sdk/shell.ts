import { debugFailure, tolerate } from "@postern/protocol";
import * as check from "./arguments.ts";
import { Waiters } from "./background.ts";
import { Capture, restLeftOut, tooMuch } from "./capture.ts";
import { type Running, startCommand } from "./commands.ts";
import { abortedBy, errorFor, outputLimit } from "./errors.ts";
import type { Scope } from "./scope.ts";
import { ShellTurn, startTurnRequest, type TurnRequest } from "./shell-turn.ts";
import type { CommandEvent } from "./types/commands.ts";
import type { Shell, ShellOptions, ShellResult } from "./types/owners.ts";

const TIMEOUT_MS = 120_000;
const EXIT_TIMEOUT = 124;
const ENDED_UNSEEN = "[the shell ended after the last command, so this is a fresh one]\n";
const START = "command -v bash >/dev/null && exec bash --norc; exec sh";

/** One owner's shell. Its process starts with the first command, and again after it has ended. */
export class OwnedShell implements Shell {
  readonly #scope: Scope;
  readonly #waiters = new Waiters();
  /** What background processes print between commands. It opens the next command's output. */
  readonly #between = new Capture();
  #process: Promise<Running<string>> | undefined;
  #turn: ShellTurn | undefined;
  #turnSignal: AbortSignal | undefined;
  /** That of the last command in the present process. */
  #lastStatus = 0;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  async run(command: string, options: ShellOptions = {}): Promise<ShellResult> {
    check.text(command, "command");
    check.checkOptions(options, {
      timeoutMs: check.duration,
      signal: check.abortSignal,
      maxOutputBytes: check.memorySize,
    });
    const { timeoutMs = TIMEOUT_MS, maxOutputBytes, signal } = options;
    this.#scope.check();
    // Whoever aborted the last call may have no way to wait for its end, as in MCP.
    if (this.#turn && this.#turnSignal?.aborted) await this.#waiters.until(() => !this.#turn, timeoutMs, signal);
    if (signal?.aborted) throw abortedBy(signal);
    if (this.#turn) {
      throw errorFor("shell_busy", "the shell is running another command: wait for it, or start a job instead");
    }
    const turn = new ShellTurn(maxOutputBytes);
    const cutBefore = this.#between.truncated;
    turn.output.add(this.#between.take());
    this.#turn = turn;
    this.#turnSignal = signal;
    try {
      const { hostCut, ...ending } = await this.#play(turn, command, timeoutMs, signal);
      turn.flush();
      if (hostCut) turn.output.add(restLeftOut(hostCut));
      const truncated = turn.output.truncated || cutBefore || hostCut !== undefined;
      const result = { output: turn.output.text(), ...ending, truncated };
      if (!truncated || maxOutputBytes !== undefined) return result;
      throw outputLimit(hostCut ?? tooMuch("the shell's output", "send it to a file"), result);
    } finally {
      this.#turn = undefined;
      this.#waiters.notify();
    }
  }

  get busy(): boolean {
    return this.#turn !== undefined;
  }

  async close(): Promise<void> {
    const running = await this.#process?.catch(debugFailure("starting the shell"));
    if (this.busy) running?.call.stop();
    else running?.call.close();
    await running?.result.catch(debugFailure("closing the shell"));
    this.#between.take();
  }

  async #play(turn: ShellTurn, command: string, timeoutMs: number, signal: AbortSignal | undefined) {
    this.#process ??= this.#start();
    const process = this.#process;
    const { call, result } = await process;
    const request = await this.#announce(turn, command, () => call.stop());
    try {
      const gone = () => this.#process !== process;
      const script = turn.script(command, request.n, this.#lastStatus);
      if (!signal?.aborted) call.write(Buffer.from(script)).catch(() => call.stop());
      await this.#waiters
        .until(() => turn.exitCode !== undefined || gone(), timeoutMs, signal)
        .catch(tolerate("aborted"));
      const status = turn.exitCode;
      this.#lastStatus = status ?? 0;
      if (status !== undefined) {
        return {
          exitCode: status,
          timedOut: false,
          restarted: gone(),
          hostCut: undefined,
          ...(await request.end(status)),
        };
      }
      const timedOut = !gone();
      call.stop();
      const ended = await result;
      if (signal?.aborted) throw abortedBy(signal);
      const exitCode = timedOut ? EXIT_TIMEOUT : ended.exitCode;
      // The shell's own request has ended first, and so has taken what there was to say.
      const told = { ...(await request.end(exitCode)), ...(await call.notices()) };
      return { exitCode, timedOut, restarted: true, hostCut: await call.cutByHost(), ...told };
    } catch (error) {
      await request.end();
      throw error;
    }
  }

  async #announce(turn: ShellTurn, command: string, onCancel: () => void): Promise<TurnRequest> {
    try {
      return await startTurnRequest(this.#scope, command, onCancel);
    } catch (error) {
      // Nothing was typed, so what background processes printed waits for the next command.
      turn.flush();
      this.#between.add(turn.output.text());
      throw error;
    }
  }

  #start(): Promise<Running<string>> {
    this.#lastStatus = 0;
    const onEvent = (event: CommandEvent) => event.type === "stdout" && this.#take(event.data);
    const process = startCommand(this.#scope, START, { onEvent, maxOutputBytes: 0 }, { stdin: true });
    const forget = () => {
      this.#process = undefined;
      if (!this.#turn) this.#between.add(ENDED_UNSEEN);
      this.#waiters.notify();
    };
    process.then(({ result }) => void result.then(forget, forget), forget);
    return process;
  }

  #take(text: string): void {
    const turn = this.#turn;
    this.#between.add(turn && turn.exitCode === undefined ? turn.add(text) : text);
    this.#waiters.notify();
  }
}
