// Control characters, line separators and the marks that reorder text on a screen.
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** One UTF-16 unit, as JSON spells it in ASCII. */
export const unicodeEscape = (character: string): string =>
  `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Spells out whatever could move a cursor or start a line, so that someone else's text stays text. */
export const printable = (text: string): string =>
  text.replace(UNPRINTABLE, (character) => {
    if (character === "\n") return "\\n";
    if (character === "\t") return "\\t";
    const code = character.charCodeAt(0);
    return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : unicodeEscape(character);
  });

export const clip = (text: string, most: number): string => (text.length > most ? `${text.slice(0, most)}…` : text);

/** A value as an error message shows it: short, in quotes and printable. */
export const quote = (value: string): string => `"${printable(clip(value, 200))}"`;

/** The first few of a list, and how many more it has. */
export const firstFew = (names: string[], most: number): string =>
  names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");

/** One word of a POSIX shell, whatever it holds. */
export const singleQuoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** One line that a shell would split back into `argv`. */
export const shellLine = (argv: readonly string[]): string =>
  argv
    .map((word) => {
      if (/^[\p{L}\p{N}_@%+=:,./-]+$/u.test(word)) return word;
      if (printable(word) === word) return singleQuoted(word);
      return `$'${printable(word.replace(/[\\']/g, "\\$&"))}'`;
    })
    .join(" ");

// What JSON leaves as it is, although a terminal would act on it.
const UNSAFE_IN_JSON = /[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

/** A line of JSON that is safe to print. */
export const jsonLine = (value: unknown): string => `${JSON.stringify(value).replace(UNSAFE_IN_JSON, unicodeEscape)}\n`;
