import { EventEmitter, once } from "node:events";
import { basename } from "node:path";
import type { Exchange } from "@postern/client";
import { type Control, debugFailure, PosternError, type RunInput } from "@postern/protocol";
import type { Caller, ControlServer } from "../control/control-server.ts";

/** After KILL, how long the sandbox has to answer before it is removed instead. */
const KILL_MS = 5000;

/** A shell at its prompt ignores TERM, and would only sit out the grace period. */
const isPrompt = ({ argv: [program = "", ...args], terminal }: RunInput): boolean =>
  terminal !== undefined && /^(a|ba|da|fi|k|z)?sh$/.test(basename(program)) && args.every((a) => a.startsWith("-"));

/** The process hangs up when the run is over, and that is the answer. */
const untilHangUp = ({ gone }: Caller): Promise<unknown> => once(gone, "abort");

/** What the owner's socket does for every run: it says when the run has started and ended, and stops it. */
export class Steering {
  readonly #request: RunInput;
  readonly #stopper = new AbortController();
  readonly #events = new EventEmitter().setMaxListeners(0);
  #exchange: Exchange | undefined;
  #over = false;

  constructor(control: ControlServer, request: RunInput) {
    this.#request = request;
    control.handle("ping", () => true);
    control.handle("started", async () => void (await this.#untilSubmitted()));
    control.handle("ended", (_, caller) => untilHangUp(caller));
    control.handle("stop", ({ graceMs }: { graceMs: number }, caller) =>
      Promise.all([this.#stop(graceMs), untilHangUp(caller)]),
    );
  }

  /** Aborted by `postern stop`, for a run that is still starting to give up. */
  get stopped(): AbortSignal {
    return this.#stopper.signal;
  }

  submitted(exchange: Exchange): void {
    this.#exchange = exchange;
    this.#events.emit("submitted");
  }

  /** The command has ended, so a stop has nothing left to signal. */
  answered(): void {
    this.#over = true;
  }

  async #untilSubmitted(): Promise<void> {
    if (!this.#exchange) await once(this.#events, "submitted");
  }

  async #stop(graceMs: number): Promise<void> {
    this.#stopper.abort(new PosternError("interrupted", "the run was stopped before its command started"));
    await this.#untilSubmitted();
    this.#send({ action: "signal", signal: isPrompt(this.#request) ? "SIGHUP" : "SIGTERM" });
    this.#send({ action: "signal", signal: "SIGCONT" });
    setTimeout(() => this.#send({ action: "signal", signal: "SIGKILL" }), graceMs).unref();
    setTimeout(() => this.#send({ action: "abort" }), graceMs + KILL_MS).unref();
  }

  #send(control: Control): void {
    try {
      if (!this.#over) this.#exchange?.control(control);
    } catch (error) {
      debugFailure("stopping the run's command")(error);
    }
  }
}
