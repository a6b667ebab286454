const ESC = "\x1b";

const SCREENS = [1049, 1047, 47];
const MAX_KEYBOARD_LEVELS = 16;
/** Private modes that a shell does not expect to find changed, and whether each is normally on. */
const MODES = new Map<number, boolean>([
  ...SCREENS.map((screen) => [screen, false] as const),
  ...[9, 1000, 1002, 1003, 1005, 1006, 1015, 1016].map((mouse) => [mouse, false] as const),
  ...[1, 5, 6, 1004, 2004, 2026, 2031].map((other) => [other, false] as const),
  [7, true],
  [25, true],
]);

const SEQUENCE = new RegExp(`${ESC}(?:\\[([?<>]?)([\\d;:]*)([a-zA-Z])|([=>])|\\(([0B]))`, "g");

/** Watches what a program does to a terminal, so that exactly what it left changed can be put back. */
export class TerminalModes {
  /** For each thing that is changed now, the sequences that change it back, and that change it again. */
  readonly #changes = new Map<string, { undo: string; redo: string }>();
  /** The sequence that began each level of the kitty keyboard protocol. */
  #keyboard: string[] = [];

  /** Takes whole sequences, as a `SequenceBuffer` gives them. */
  see(chunk: Buffer): void {
    if (!chunk.includes(0x1b)) return;
    const text = chunk.toString("latin1");
    for (const [sequence, prefix, parameters = "", final, keypad, charset] of text.matchAll(SEQUENCE)) {
      if (keypad) this.#set("keypad", keypad === "=", `${ESC}>`, sequence);
      else if (charset) this.#set("charset", charset === "0", `${ESC}(B`, sequence);
      else this.#control(`${prefix}${final}`, parameters, sequence);
    }
  }

  /** Empty when the program cleaned up after itself. */
  get reset(): string {
    // The keyboard's levels belong to the screen, so they go before it.
    const keyboard = this.#keyboard.length > 0 ? `${ESC}[<${this.#keyboard.length}u` : "";
    const undo = [...this.#changes.values()].map(({ undo }) => undo).reverse();
    return keyboard + undo.join("");
  }

  /** Puts another terminal in the same modes. The choice of screen and the style are left to whatever draws it. */
  get restore(): string {
    return [...[...this.#changes.values()].map(({ redo }) => redo), ...this.#keyboard].join("");
  }

  #control(kind: string, parameters: string, sequence: string): void {
    if (kind === "?h" || kind === "?l") {
      for (const mode of parameters.split(";").map(Number)) {
        const normal = MODES.get(mode);
        if (normal === undefined) continue;
        const turn = (on: boolean) => `${ESC}[?${mode}${on ? "h" : "l"}`;
        this.#set(`${mode}`, (kind === "?h") !== normal, turn(normal), SCREENS.includes(mode) ? "" : turn(!normal));
      }
    } else if (kind === "m") this.#set("style", !/^0*$/.test(parameters), `${ESC}[0m`, "");
    else if (kind === "r")
      this.#set("margins", parameters !== "", `${ESC}7${ESC}[r${ESC}8`, `${ESC}7${sequence}${ESC}8`);
    else if (kind === ">m") this.#set("modifiers", /^4;[12]$/.test(parameters), `${ESC}[>4m`, sequence);
    else if (kind === ">u") this.#keyboard = [...this.#keyboard, sequence].slice(-MAX_KEYBOARD_LEVELS);
    else if (kind === "<u") this.#keyboard = this.#keyboard.slice(0, -(Number(parameters) || 1));
  }

  #set(what: string, changed: boolean, undo: string, redo: string): void {
    if (changed) this.#changes.set(what, { undo, redo });
    else this.#changes.delete(what);
  }
}
