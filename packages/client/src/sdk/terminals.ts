import { quote } from "@postern/protocol";
import * as check from "./arguments.ts";
import { errorFor } from "./errors.ts";
import { limitOf, type Scope } from "./scope.ts";
import { Terminal } from "./terminal.ts";
import type { Command } from "./types/commands.ts";
import type { OpenedTerminal, TerminalInfo, TerminalOptions, TerminalReadOptions, Terminals } from "./types/owners.ts";

const READ_WAIT_MS = 100;
// The screen is held in this process, at 12 bytes a cell.
const columns = check.integer(2, 1000);
const lines = check.integer(1, 1000);

/** One owner's terminals, by name. */
export class OwnedTerminals implements Terminals {
  readonly #scope: Scope;
  readonly #terminals = new Map<string, Terminal>();

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  async open(name: string, command: Command, options: TerminalOptions = {}): Promise<OpenedTerminal> {
    check.filled(name, "name");
    check.checkOptions(options, {
      ...check.processChecks,
      cols: columns,
      rows: lines,
      answerQueries: check.flag,
      maxOutputBytes: check.memorySize,
    });
    const argv = check.argvOf(command);
    this.#scope.check();
    if (this.#terminals.has(name)) {
      throw errorFor("terminal_exists", `terminal ${quote(name)} is open already: close it, or choose another name`);
    }
    const most = limitOf(this.#scope, "terminals");
    if (this.#terminals.size >= most) {
      const names = [...this.#terminals.keys()].map(quote).join(", ");
      throw errorFor(
        "terminal_limit",
        `${most} terminals are open, which is limits.terminals: raise it, or close one of ${names}`,
      );
    }
    const terminal = new Terminal(this.#scope, name, argv, options);
    this.#terminals.set(name, terminal);
    try {
      return { name, owner: this.#scope.owner ?? "", pid: (await terminal.opened).call.pid };
    } catch (error) {
      this.#forget(name, terminal);
      throw error;
    }
  }

  async input(name: string, data: string | Uint8Array): Promise<void> {
    check.data(data, "data");
    await this.#named(name).input(data);
  }

  async read(name: string, options: TerminalReadOptions = {}): Promise<string | null> {
    check.checkOptions(options, { waitMs: check.wait, maxBytes: check.integer(4), signal: check.abortSignal });
    return this.#named(name).read(options.waitMs ?? READ_WAIT_MS, options.signal, options.maxBytes);
  }

  async resize(name: string, cols: number, rows: number): Promise<void> {
    columns(cols, "cols");
    lines(rows, "rows");
    await this.#named(name).resize(cols, rows);
  }

  async screen(name: string): Promise<string> {
    return (await this.#named(name).opened).screen.text();
  }

  async close(name: string): Promise<string> {
    check.anyText(name, "name");
    const terminal = this.#terminals.get(name);
    if (!terminal) return "";
    await terminal.stop();
    this.#forget(name, terminal);
    return terminal.take();
  }

  list(): TerminalInfo[] {
    return [...this.#terminals.values()].map(({ info }) => ({ ...info }));
  }

  /** Their output can still be read. */
  async stopAll(): Promise<void> {
    await Promise.all([...this.#terminals.values()].map((terminal) => terminal.stop()));
  }

  /** Gives their names. */
  async closeAll(): Promise<string[]> {
    const open = [...this.#terminals];
    await this.stopAll();
    for (const [name, terminal] of open) this.#forget(name, terminal);
    return open.map(([name]) => name);
  }

  #forget(name: string, terminal: Terminal): void {
    if (this.#terminals.get(name) === terminal) this.#terminals.delete(name);
  }

  #named(name: string): Terminal {
    check.anyText(name, "name");
    const terminal = this.#terminals.get(name);
    if (terminal) return terminal;
    throw errorFor("no_such_terminal", `there is no terminal ${quote(name)}: open it first`);
  }
}
