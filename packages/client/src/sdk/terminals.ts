import { debugFailure, quote } from "@postern/protocol";
import type { Screen } from "../emulator/screen.ts";
import * as check from "./arguments.ts";
import { Background, type Backgrounds } from "./background.ts";
import { bytesOf, type Call } from "./call.ts";
import { restLeftOut, tooMuch } from "./capture.ts";
import { errorFor, outputLimit } from "./errors.ts";
import { limitOf, type Scope } from "./scope.ts";
import { characterStart } from "./text.ts";
import type { CommandEvent } from "./types/commands.ts";
import type { TerminalOptions, Terminals } from "./types/owners.ts";

const READ_WAIT_MS = 100;
// The screen is held in this process, at 12 bytes a cell.
const columns = check.integer(2, 1000);
const lines = check.integer(1, 1000);

const openChecks = {
  ...check.processChecks,
  cols: columns,
  rows: lines,
  answerQueries: check.flag,
  maxOutputBytes: check.memorySize,
};

/** One process on a terminal, with its screen. */
export class Terminal extends Background {
  readonly screen: Promise<Screen>;
  readonly #name: string;
  /** What a read with `maxBytes` has left. It comes before `unread`. */
  #rest = Buffer.alloc(0);

  constructor(scope: Scope, name: string, argv: string[], options: TerminalOptions) {
    const { cols = 80, rows = 24, answerQueries, ...others } = options;
    // Drawing is the slow part, and nobody will look at a closed terminal.
    const onEvent = async (event: CommandEvent) =>
      event.type === "stdout" && !this.stopped && (await this.screen).draw(Buffer.from(event.data));
    super(scope, argv, { ...others, onEvent }, { interactive: true, terminal: { cols, rows } });
    this.#name = name;
    const answer = (reply: string) => answerQueries && this.input(reply).catch(debugFailure("answering a query"));
    // The emulator is a large library, which most programs never need.
    this.screen = import("../emulator/screen.ts").then(({ Screen }) => new Screen({ cols, rows }, answer, 0));
  }

  get hasOutput(): boolean {
    return this.#rest.length > 0 || !this.unread.stdout.empty || this.hostCut !== undefined;
  }

  async input(data: string | Uint8Array): Promise<void> {
    await (await this.#alive()).write(bytesOf(data));
  }

  async resize(cols: number, rows: number): Promise<void> {
    const call = await this.#alive();
    (await this.screen).resize({ cols, rows });
    call.control({ action: "resize", cols, rows });
  }

  /** Gives the output that was not read, cut between characters after `most` bytes. */
  take(most = Number.POSITIVE_INFINITY): string {
    const unread = this.unread.stdout;
    if (this.hostCut) unread.add(restLeftOut(this.hostCut));
    const cut = unread.truncated ? tooMuch(`what terminal ${quote(this.#name)} has printed`, "read it") : this.hostCut;
    this.hostCut = undefined;
    if (cut && !this.mayCut) {
      const text = this.#rest.toString() + unread.take();
      this.#rest = Buffer.alloc(0);
      throw outputLimit(cut, text);
    }
    if (this.#rest.length < most) this.#rest = Buffer.concat([this.#rest, Buffer.from(unread.take())]);
    const end = characterStart(this.#rest, Math.min(most, this.#rest.length));
    const text = this.#rest.toString("utf8", 0, end);
    this.#rest = this.#rest.subarray(end);
    return text;
  }

  async #alive(): Promise<Call> {
    const call = await this.started;
    if (!this.ending) return call;
    throw errorFor("terminal_gone", `the process in terminal ${quote(this.#name)} has ended: close the terminal`);
  }
}

export function terminalsOf(scope: Scope, terminals: Backgrounds<Terminal>): Terminals {
  function named(name: string): Terminal {
    check.anyText(name, "name");
    const terminal = terminals.get(name);
    if (terminal) return terminal;
    throw errorFor("no_such_terminal", `there is no terminal ${quote(name)}: open it first`);
  }

  return {
    async open(name, command, options = {}) {
      check.filled(name, "name");
      check.checkOptions(options, openChecks);
      const argv = check.argvOf(command);
      scope.check();
      if (terminals.has(name)) {
        throw errorFor("terminal_exists", `terminal ${quote(name)} is open already: close it, or choose another name`);
      }
      const most = limitOf(scope, "terminals");
      if (terminals.size >= most) {
        const wayOut = `raise it, or close one of ${[...terminals.keys()].map(quote).join(", ")}`;
        throw errorFor("terminal_limit", `${most} terminals are open, which is limits.terminals: ${wayOut}`);
      }
      const terminal = new Terminal(scope, name, argv, options);
      const [{ pid }] = await Promise.all([terminals.add(name, terminal), terminal.screen]);
      return { name, owner: scope.owner ?? "", pid };
    },
    async input(name, data) {
      check.data(data, "data");
      await named(name).input(data);
    },
    async read(name, options = {}) {
      check.checkOptions(options, { waitMs: check.wait, maxBytes: check.integer(4), signal: check.abortSignal });
      const { waitMs = READ_WAIT_MS, signal, maxBytes } = options;
      const terminal = named(name);
      await terminal.waiters.until(() => terminal.hasOutput || terminal.ending !== undefined, waitMs, signal);
      return terminal.hasOutput || !terminal.ending ? terminal.take(maxBytes) : null;
    },
    async resize(name, cols, rows) {
      columns(cols, "cols");
      lines(rows, "rows");
      await named(name).resize(cols, rows);
    },
    screen: async (name) => (await named(name).screen).text(),
    async close(name) {
      check.anyText(name, "name");
      const terminal = terminals.get(name);
      if (!terminal) return "";
      await terminal.stop();
      terminals.forget(name, terminal);
      return terminal.take();
    },
    list: () =>
      [...terminals].map(([name, { ending }]) => ({
        name,
        running: !ending,
        ...(ending?.result && { exitCode: ending.result.exitCode }),
      })),
  };
}
