import { isUtf8 } from "node:buffer";
import { CONTROL_BODY, LINUX_PALETTE, SequenceBuffer, STRING_BODY } from "@postern/client";

// Every pattern here reads bytes as Latin-1, and those of sequences begin after the ESC.
const { raw } = String;
const anyOf = (...patterns: (string | number)[]): string => `(?:${patterns.join("|")})`;
const listOf = (item: string, separator: string): string => `${item}(?:${separator}${item}){0,31}`;

const NUMBERS = raw`[\d;:]{0,256}`;
const TEXT = raw`(?:[^\0-\x1f\x7f\xc2]|\xc2[\xa0-\xbf]){0,8192}`;
const ST = raw`\x1b\\`;
const BEL_OR_ST = anyOf(raw`\x07`, ST);

/** Not among them: those that resize or raise the window, reach the clipboard, print, log or change the emulation. */
const PRIVATE_MODE = anyOf(
  // The screen and the cursor.
  ...[4, 5, 6, 7, 12, 25, 45, 47, 69, 80, 1047, 1048, 1049, 1070, 2026, 2027, 8452],
  // Keys and pastes.
  ...[1, 8, 66, 67, 1034, 1035, 1036, 1039, 2004, 7727, 9001],
  // The mouse, and reports of focus, theme and size.
  ...[9, 1000, 1001, 1002, 1003, 1004, 1005, 1006, 1007, 1015, 1016, 2031, 2048],
);

const SHORT_SEQUENCE = anyOf(
  // The cursor, tabs, the keypad, the visual bell and a reset.
  "[6-9DEHM=>gc]",
  // Character sets and line sizes. Leaving UTF-8 would make controls of the bytes of ordinary text.
  "[NOno|}~]|[()*+.-][0-~]|%G|#[3-8]",
);

const CONTROL_SEQUENCE = anyOf(
  // Styles, moving, erasing, scrolling, margins, and questions about the cursor and the kind of terminal.
  `${NUMBERS}[@A-MPSTXZ\`a-gjkmnrsu]`,
  raw`\?${listOf(PRIVATE_MODE, ";")}[hlrs]`,
  `${listOf("(?:4|20|34)", ";")}[hl]`,
  // Selective erasing, keyboard protocols, and questions about modes and versions.
  raw`\?${NUMBERS}(?:[JKSWcmnu]|\$p)|>${NUMBERS}[cmnqsu]|=${NUMBERS}[cu]|<${NUMBERS}u`,
  // The cursor's shape, a soft reset, columns, rectangles, and the stacks of styles and colours.
  raw`${NUMBERS}(?: [@Aq]|!p|"q|'[}~]|\$[prtvxz{]|#[PQ{}])`,
  // Of the window's operations, only asking for its size and the stack of titles. Asking for the title would type it.
  raw`(?:1[4689]|2[23])(?:;\d{1,2}){0,2}t`,
);

const SYSTEM_COMMAND = anyOf(
  // Titles, links, and text of another size.
  `(?:[012]|8|66);${TEXT}`,
  // Colours, and the pointer's shape.
  raw`(?:[45]|1\d|10[45]|11\d|22)(?:;[\w #./:;?-]{0,8192})?`,
  // A progress bar, and the marks around a prompt.
  raw`9;4(?:;\d{0,3}){0,2}|133;[A-DP](?:;[\w;=-]{0,256})?`,
);

/** Of kitty's keys, none that has the terminal type a reply, read a file or decode the text. */
const NOTIFICATION_KEY = anyOf(
  raw`i=[\w.+-]{1,64}`,
  "d=[01]",
  "e=0",
  "p=(?:title|body)",
  "a=-?focus",
  "u=[0-2]",
  "o=[a-z]{1,16}",
);
const NOTIFICATION = anyOf(
  // To ConEmu and Windows Terminal a leading number is a command, and one of those starts a program.
  raw`9;\n{0,2}(?!\s*[+-]?\d+\s*(?:[;\x07\x1b]))${TEXT}`,
  `777;notify;${TEXT}`,
  `99;(?:${listOf(NOTIFICATION_KEY, ":")})?;${TEXT}`,
);

const OTHER_STRING = anyOf(
  // Questions about a setting and about a capability.
  raw`P\$q[ "$*>]?\d?[a-z|]|P\+q[\dA-Fa-f;]{1,1024}`,
  // Images, as sixels or in kitty's way. Any medium but `t=d` has the terminal read a file, and perhaps delete it.
  raw`P[\d;]{0,32}q[ -~\r\n]*`,
  raw`_G${listOf(anyOf("t=d", raw`[A-Za-su-z]=-?\w{1,10}`), ",")}(?:;[A-Za-z\d+/=]*)?`,
  // A title, in the form of screen and tmux.
  `k${TEXT}`,
);

/** A terminator passes by itself, since it also ends the strings that are allowed. */
const ON_SCREEN = anyOf(
  raw`\[${CONTROL_SEQUENCE}`,
  SHORT_SEQUENCE,
  raw`\]${anyOf(SYSTEM_COMMAND, NOTIFICATION)}${BEL_OR_ST}`,
  OTHER_STRING + ST,
  raw`\\`,
);
/** Reading the clipboard, with `?` for the content, is never allowed. */
const SETS_CLIPBOARD = raw`\]52;[cpqs0-7]{0,12};[A-Za-z\d+/=\r\n]*${BEL_OR_ST}`;
const TRIES_CLIPBOARD = new RegExp(raw`\x1b${SETS_CLIPBOARD}`);

const ANY_SEQUENCE = anyOf(
  `${CONTROL_BODY}[@-~]?`,
  LINUX_PALETTE,
  `(?:${STRING_BODY})${BEL_OR_ST}?`,
  "[ -/]{0,4}[0-~]?",
);
/** Among them are ENQ, which has the terminal type its answer, the CAN that starts a ZMODEM transfer, and all of C1. */
const OTHER_CONTROL = raw`[\x01-\x06\x10-\x1a\x1c-\x1f]|\xc2[\x80-\x9f]`;

/**
 * Keeps what a program writes to a terminal from acting outside the screen. All that it gives is valid UTF-8, in which
 * each ESC begins a whole sequence from the lists above. So neither what is left around a dropped sequence, nor the
 * chunks of two streams on one terminal, can add up to another.
 */
export class EscapeFilter {
  /** The program tried to set the clipboard, whether or not that was allowed. */
  triedClipboard = false;
  readonly #sequences = new SequenceBuffer();
  readonly #unwanted: RegExp;

  /** With `clipboard`, the program may set the clipboard. */
  constructor({ clipboard = false }: { clipboard?: boolean | undefined } = {}) {
    const allowed = clipboard ? anyOf(ON_SCREEN, SETS_CLIPBOARD) : ON_SCREEN;
    this.#unwanted = new RegExp(raw`\x1b(?!${allowed})${ANY_SEQUENCE}|${OTHER_CONTROL}`, "g");
  }

  /** An unfinished sequence or character waits for the next chunk. */
  push(chunk: Buffer): Buffer {
    const whole = this.#sequences.push(chunk);
    const bytes = isUtf8(whole) ? whole : Buffer.from(whole.toString());
    const text = bytes.toString("latin1");
    const kept = text.replace(this.#unwanted, "");
    this.triedClipboard ||= TRIES_CLIPBOARD.test(text);
    return kept.length === text.length ? bytes : Buffer.from(kept, "latin1");
  }
}
