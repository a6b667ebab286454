import { Capture } from "./capture.ts";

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

  constructor(maxOutputBytes: number) {
    this.output = new Capture(maxOutputBytes);
  }

  /** What to write to the shell. `request` is the number of the command's stand-in, and `status` its `$?`. */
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
