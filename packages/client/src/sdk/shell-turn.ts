import { debugFailure } from "@postern/protocol";
import { Capture } from "./capture.ts";
import { sendCommand } from "./commands.ts";
import { errorFor } from "./errors.ts";
import type { Scope } from "./scope.ts";
import type { CommandEvent } from "./types/commands.ts";

const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** Sixteen hexadecimal digits that no command can predict. */
const secret = (): string => Buffer.from(crypto.getRandomValues(new Uint8Array(8))).toString("hex");

/**
 * One command's share of a shell's output. It ends at a marker with a fresh secret, which the shell prints after the
 * command. The marker is an escape sequence, so the console and the journal leave it out.
 */
export class ShellTurn {
  readonly output: Capture;
  /** There once the marker has come. */
  exitCode: number | undefined;
  /** In two halves, so that `set -x` and `set -v` never show the marker. */
  readonly #halves = [secret(), secret()];
  readonly #marker = `\x1b_${this.#halves.join("")}:`;
  #held = "";

  constructor(maxOutputBytes: number | undefined) {
    this.output = new Capture(maxOutputBytes);
  }

  /** What to write to the shell. `request` is the number of its `TurnRequest`, and `status` its `$?`. */
  script(command: string, request: number, status = 0): string {
    return `${[
      // The shell's own stderr goes only to the host's record. The text would reach it with its secrets unmasked.
      `\\command printf '%s\\n' '[output of #${request}]' >&2`,
      // On the left of `&&`, so that `set -e` lets it pass.
      ...(status === 0 ? [] : [`(\\command exit ${status}) && :`]),
      // `command` keeps a syntax error from ending the shell. Redirecting all three undoes any `exec >file` afterwards.
      `\\command eval ${quoted(command)} </dev/null 2>&1 >&2`,
      `\\command printf '\\033_%s%s:%03d\\033\\\\' ${this.#halves.join(" ")} "$?"`,
    ].join("; ")}\n`;
  }

  /** Takes output, and gives back what came after the marker. */
  add(text: string): string {
    const seen = this.#held + text;
    const at = seen.indexOf(this.#marker);
    const length = this.#marker.length + "000\x1b\\".length;
    const start = at === -1 ? seen.lastIndexOf("\x1b") : at;
    const keep = start !== -1 && (at !== -1 || seen.length - start < length) ? start : seen.length;
    this.output.add(seen.slice(0, keep));
    this.#held = seen.slice(keep);
    if (at === -1 || this.#held.length < length) return "";
    this.exitCode = Number.parseInt(this.#held.slice(this.#marker.length), 10);
    const rest = this.#held.slice(length);
    this.#held = "";
    return rest;
  }

  /** The shell has ended, so what looked like the start of a marker was output. */
  flush(): void {
    if (!this.#held.startsWith(this.#marker)) this.output.add(this.#held);
    this.#held = "";
  }
}

/** More than the journal keeps, and less than the kernel allows in one argument. */
const SHOWN_CHARACTERS = 32 * 1024;
/** An empty escape sequence, which the console and the journal leave out. */
const GREETING = "printf '\\033_\\033\\\\'\n";

/** The request that stands for one shell command, so that the host can refuse it and journals it like any other. */
export interface TurnRequest {
  n: number;
  /** Ends it with the command's status, or as aborted without one. Never rejects. */
  end(exitCode?: number): Promise<{ notices?: string[] }>;
}

/** Rejects when the host refuses. `onCancel` is called if the request is cancelled later. */
export async function startTurnRequest(scope: Scope, command: string, onCancel: () => void): Promise<TurnRequest> {
  let greeted = () => {};
  const greeting = new Promise<void>((resolve) => {
    greeted = resolve;
  });
  const onEvent = ({ type }: CommandEvent) => type === "stdout" && greeted();
  // The text is only `$0`, and is gone once the second `sh` greets, so the command's own `pgrep -f` cannot find it.
  const argv = ["sh", "-c", "exec sh", command.slice(0, SHOWN_CHARACTERS)];
  const { call, result } = await sendCommand(scope, argv, { onEvent, maxOutputBytes: 0 }, { stdin: true });
  const tell = (line: string) => call.write(Buffer.from(line)).catch(() => call.stop());
  void tell(GREETING);
  const early = await Promise.race([greeting, result]);
  if (early?.stoppedBy === "aborted") throw errorFor("aborted", `request ${call.n} was cancelled`);
  let ending = false;
  result
    .then(({ stoppedBy }) => stoppedBy === "aborted" && !ending && onCancel())
    .catch(debugFailure("a shell command"));
  return {
    n: call.n,
    async end(exitCode) {
      ending = true;
      if (exitCode === undefined) call.stop();
      else await tell(`exit ${exitCode}\n`);
      return call.notices();
    },
  };
}
