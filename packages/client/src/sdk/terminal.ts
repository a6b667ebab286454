import { debugFailure, quote } from "@postern/protocol";
import type { Screen } from "../emulator/screen.ts";
import { bytesOf, type Call } from "./call.ts";
import { Capture, restLeftOut, tooMuch } from "./capture.ts";
import { startCommand } from "./commands.ts";
import { errorFor, outputLimit } from "./errors.ts";
import type { Scope } from "./scope.ts";
import { isContinuation } from "./text.ts";
import type { Command, CommandEvent } from "./types/commands.ts";
import type { TerminalInfo, TerminalOptions } from "./types/owners.ts";
import { Waiters } from "./waiters.ts";

/** One process on a terminal, with its unread output and its screen. */
export class Terminal {
  readonly info: TerminalInfo;
  /** Resolves once the process has started. */
  readonly opened: Promise<{ call: Call; screen: Screen }>;
  readonly #mayCut: boolean;
  readonly #unread: Capture;
  /** What a read with `maxBytes` has left. It comes before `#unread`. */
  #rest = Buffer.alloc(0);
  /** The message of the host, when one of its limits has cut the output and no read has said so yet. */
  #hostCut: string | undefined;
  readonly #waiters = new Waiters();
  #drained: Promise<void> | undefined;
  #closing = false;

  constructor(scope: Scope, name: string, command: Command, options: TerminalOptions) {
    this.#mayCut = options.maxOutputBytes !== undefined;
    this.#unread = new Capture(options.maxOutputBytes);
    this.info = { name, running: true };
    this.opened = this.#open(scope, command, options);
  }

  async input(data: string | Uint8Array): Promise<void> {
    await (await this.#alive()).call.write(bytesOf(data));
  }

  async resize(cols: number, rows: number): Promise<void> {
    const { call, screen } = await this.#alive();
    screen.resize({ cols, rows });
    call.control({ action: "resize", cols, rows });
  }

  async read(waitMs: number, signal: AbortSignal | undefined, maxBytes?: number): Promise<string | null> {
    const hasOutput = () => this.#rest.length > 0 || !this.#unread.empty;
    await this.#waiters.until(() => hasOutput() || !this.info.running, waitMs, signal);
    return hasOutput() || this.info.running ? this.take(maxBytes) : null;
  }

  /** Gives the output that was not read, cut between characters after `most` bytes. */
  take(most = Number.POSITIVE_INFINITY): string {
    const overflow = this.#unread.truncated && tooMuch(`what terminal ${quote(this.info.name)} has printed`, "read it");
    const cut = overflow || this.#hostCut;
    if (cut && !this.#mayCut) {
      const text = this.#rest.toString() + this.#unread.take();
      [this.#rest, this.#hostCut] = [Buffer.alloc(0), undefined];
      throw outputLimit(cut, text);
    }
    if (this.#rest.length < most) this.#rest = Buffer.concat([this.#rest, Buffer.from(this.#unread.take())]);
    let end = Math.min(most, this.#rest.length);
    while (isContinuation(this.#rest[end])) end--;
    const text = this.#rest.toString("utf8", 0, end);
    this.#rest = this.#rest.subarray(end);
    return text;
  }

  async stop(): Promise<void> {
    this.#closing = true;
    const opened = await this.opened.catch(debugFailure("opening a terminal"));
    opened?.call.close();
    await this.#drained;
  }

  async #alive(): Promise<{ call: Call; screen: Screen }> {
    const parts = await this.opened;
    if (this.info.running) return parts;
    throw errorFor("terminal_gone", `the process in terminal ${quote(this.info.name)} has ended: close the terminal`);
  }

  async #open(scope: Scope, command: Command, options: TerminalOptions): Promise<{ call: Call; screen: Screen }> {
    const { cols = 80, rows = 24, cwd, env, answerQueries } = options;
    // The emulator is a large library, which most programs never need.
    const { Screen } = await import("../emulator/screen.ts");
    const answer = (reply: string) => answerQueries && this.input(reply).catch(debugFailure("answering a query"));
    const screen = new Screen({ cols, rows }, answer, 0);
    const onEvent = (event: CommandEvent) => {
      if (event.type !== "stdout") return undefined;
      this.#unread.add(event.data);
      // Drawing is the slow part, and nobody will look at a closed terminal.
      const drawn = this.#closing ? undefined : screen.draw(Buffer.from(event.data));
      this.#waiters.notify();
      return drawn;
    };
    const onTerminal = { interactive: true, terminal: { cols, rows } };
    const { call, result } = await startCommand(scope, command, { cwd, env, onEvent, maxOutputBytes: 0 }, onTerminal);
    this.#drained = result
      .then(async ({ exitCode }) => {
        this.#hostCut = await call.cutByHost();
        if (this.#hostCut) this.#unread.add(restLeftOut(this.#hostCut));
        this.info.exitCode = exitCode;
      })
      .catch(debugFailure("following a terminal"))
      .then(() => {
        this.info.running = false;
        this.#waiters.notify();
      });
    return { call, screen };
  }
}
