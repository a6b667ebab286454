// Control characters, line separators and the marks that reorder text on a screen.
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Spells out whatever could move a cursor or start a line, so that someone else's text stays text. */
export const printable = (text: string): string =>
  text.replace(UNPRINTABLE, (character) => {
    if (character === "\n") return "\\n";
    if (character === "\t") return "\\t";
    const code = character.charCodeAt(0);
    return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16).padStart(4, "0")}`;
  });

export const clip = (text: string, most: number): string => (text.length > most ? `${text.slice(0, most)}…` : text);

/** A value as an error message shows it: short, in quotes and printable. */
export const quote = (value: string): string => `"${printable(clip(value, 200))}"`;

/** One line that a shell would split back into `argv`. */
export const shellLine = (argv: readonly string[]): string =>
  argv
    .map((word) => {
      if (/^[\p{L}\p{N}_@%+=:,./-]+$/u.test(word)) return word;
      if (printable(word) === word) return `'${word.replaceAll("'", "'\\''")}'`;
      return `$'${printable(word.replace(/[\\']/g, "\\$&"))}'`;
    })
    .join(" ");
