const ESC = "\x1b";

/** Private modes that a shell does not expect to find changed, and whether each is normally on. */
const MODES = new Map<number, boolean>([
  ...[1049, 1047, 47].map((screen) => [screen, false] as const),
  ...[9, 1000, 1002, 1003, 1005, 1006, 1015, 1016].map((mouse) => [mouse, false] as const),
  ...[1, 5, 6, 1004, 2004, 2026].map((other) => [other, false] as const),
  [7, true],
  [25, true],
]);

const SEQUENCE = new RegExp(`${ESC}(?:\\[([?<>]?)([\\d;:]*)([a-zA-Z])|([=>])|\\(([0B]))`, "g");
const UNFINISHED = new RegExp(`${ESC}(?:\\[[?<>]?[\\d;:]{0,64}|\\()?$`);

/** Watches what a program does to a terminal, so that exactly what it left changed can be put back. */
export class TerminalModes {
  /** For each thing that is changed now, the sequence that changes it back. */
  readonly #undo = new Map<string, string>();
  #keyboardLevels = 0;
  #unfinished = "";

  see(chunk: Buffer): void {
    if (!this.#unfinished && !chunk.includes(0x1b)) return;
    const text = this.#unfinished + chunk.toString("latin1");
    this.#unfinished = UNFINISHED.exec(text.slice(-80))?.[0] ?? "";
    for (const [, prefix, parameters = "", final, keypad, charset] of text.matchAll(SEQUENCE)) {
      if (keypad) this.#set("keypad", keypad === "=", `${ESC}>`);
      else if (charset) this.#set("charset", charset === "0", `${ESC}(B`);
      else this.#control(`${prefix}${final}`, parameters);
    }
  }

  /** Empty when the program cleaned up after itself. */
  get reset(): string {
    // CAN ends a sequence that was cut off. The keyboard's levels belong to the screen, so they go before it.
    const keyboard = this.#keyboardLevels > 0 ? `${ESC}[<${this.#keyboardLevels}u` : "";
    return (this.#unfinished ? "\x18" : "") + keyboard + [...this.#undo.values()].reverse().join("");
  }

  #control(kind: string, parameters: string): void {
    if (kind === "?h" || kind === "?l") {
      for (const mode of parameters.split(";").map(Number)) {
        const normal = MODES.get(mode);
        if (normal !== undefined)
          this.#set(`${mode}`, (kind === "?h") !== normal, `${ESC}[?${mode}${normal ? "h" : "l"}`);
      }
    } else if (kind === "m") this.#set("style", !/^0*$/.test(parameters), `${ESC}[0m`);
    else if (kind === "r") this.#set("margins", parameters !== "", `${ESC}7${ESC}[r${ESC}8`);
    else if (kind === ">m") this.#set("modifiers", /^4;[12]$/.test(parameters), `${ESC}[>4m`);
    else if (kind === ">u") this.#keyboardLevels++;
    else if (kind === "<u") this.#keyboardLevels = Math.max(0, this.#keyboardLevels - (Number(parameters) || 1));
  }

  #set(what: string, changed: boolean, undo: string): void {
    if (changed) this.#undo.set(what, undo);
    else this.#undo.delete(what);
  }
}
