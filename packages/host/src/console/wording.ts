import { clip, printable, roleOf, shellLine } from "@postern/protocol";
import { type EntryEnd, type EntryStart, hasFailed } from "../journal/entry.ts";

const BANNER_CHARACTERS = 4096;
const REMINDER_CHARACTERS = 120;
const STYLES = { banner: 1, aside: 2, failure: 31, success: 32 };

export function duration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

const stamp = ({ time }: EntryStart): string => `[${printable(clip(time.replace(/\.\d+/, ""), 40)) || "-"}]`;
const who = ({ whoami }: EntryStart): string => printable(clip(whoami, 200)) || "-";
const number = ({ n }: Pick<EntryStart, "n">): string => (n === undefined ? "" : `#${n} `);

const command = (entry: EntryStart, most: number): string =>
  `${who(entry)}:${printable(clip(entry.dir, most))} $ ${clip(shellLine(entry.exec), most)}`;

function verdict({ exit, error, message, durationMs }: EntryEnd): string {
  const reason = error === null ? "" : ` (${printable(clip(message ? `${error}: ${message}` : error, 1000))})`;
  return `exit ${exit}${durationMs === undefined ? "" : ` in ${duration(durationMs)}`}${reason}`;
}

/** The console's own lines, which `postern log` prints too. Whatever a launcher chose is spelled out as text. */
export class Wording {
  readonly colours: boolean;

  constructor(colours: boolean) {
    this.colours = colours;
  }

  banner(entry: EntryStart): string {
    return this.#line("banner", `${stamp(entry)} ${command(entry, BANNER_CHARACTERS)}`);
  }

  /** Names a run whose banner is further up. */
  reminder(entry: EntryStart): string {
    return command(entry, REMINDER_CHARACTERS);
  }

  ending(entry: Pick<EntryStart, "n">, ending: EntryEnd, reminder?: string): string {
    const text = `--- ${number(entry)}${verdict(ending)}${reminder ? `: ${reminder}` : ""}`;
    return this.#line(hasFailed(ending) ? "failure" : "success", text);
  }

  aside(entry: Pick<EntryStart, "n">, text: string): string {
    return this.#line("aside", `--- ${number(entry)}${text}`);
  }

  /** The one line of a request that is no run. */
  operation(entry: EntryStart, ending: EntryEnd): string {
    const what = entry.op === "invalid" ? "invalid request" : clip(shellLine(entry.exec), BANNER_CHARACTERS);
    const movesData =
      roleOf(entry) === "transfer" && ["read", "write"].includes(entry.exec[1] ?? "") && !hasFailed(ending);
    const size = movesData ? `, ${(entry.exec[1] === "read" ? ending.outBytes : ending.inBytes) ?? 0} bytes` : "";
    const text = `${stamp(entry)} ${who(entry)} (${what}) ${number(entry)}${verdict(ending)}${size}`;
    return this.#line(hasFailed(ending) ? "failure" : "aside", text);
  }

  #line(style: keyof typeof STYLES, text: string): string {
    return this.colours ? `\x1b[${STYLES[style]}m${text}\x1b[0m\n` : `${text}\n`;
  }
}
