import { clip, printable, shellLine } from "@postern/protocol/printable";
import { type Ending, hasFailed, type Opening } from "../journal/entry.ts";

const BANNER_CHARACTERS = 4096;
const REMINDER_CHARACTERS = 120;
const STYLES = { banner: 1, aside: 2, failure: 31, success: 32 };

function duration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

const stamp = ({ time }: Opening): string => `[${printable(clip(time.replace(/\.\d+/, ""), 40)) || "-"}]`;
const who = ({ whoami }: Opening): string => printable(clip(whoami, 200)) || "-";
const number = ({ n }: Pick<Opening, "n">): string => (n === undefined ? "" : `#${n} `);

const command = (opening: Opening, most: number): string =>
  `${who(opening)}:${printable(clip(opening.dir, most))} $ ${clip(shellLine(opening.exec), most)}`;

function verdict({ exit, error, message, durationMs }: Ending): string {
  const reason = error === null ? "" : ` (${printable(clip(message ? `${error}: ${message}` : error, 1000))})`;
  return `exit ${exit}${durationMs === undefined ? "" : ` in ${duration(durationMs)}`}${reason}`;
}

/** The console's own lines, which `postern log` prints too. Whatever a launcher chose is spelled out as text. */
export class Wording {
  readonly colours: boolean;

  constructor(colours: boolean) {
    this.colours = colours;
  }

  banner(opening: Opening): string {
    return this.#line("banner", `${stamp(opening)} ${command(opening, BANNER_CHARACTERS)}`);
  }

  /** Names a run whose banner is further up. */
  reminder(opening: Opening): string {
    return command(opening, REMINDER_CHARACTERS);
  }

  ending(opening: Pick<Opening, "n">, ending: Ending, reminder?: string): string {
    const text = `--- ${number(opening)}${verdict(ending)}${reminder ? `: ${reminder}` : ""}`;
    return this.#line(hasFailed(ending) ? "failure" : "success", text);
  }

  aside(opening: Pick<Opening, "n">, text: string): string {
    return this.#line("aside", `--- ${number(opening)}${text}`);
  }

  /** The one line of a request that is no run. */
  operation(opening: Opening, ending: Ending): string {
    const what = opening.op === "invalid" ? "invalid request" : clip(shellLine(opening.exec), BANNER_CHARACTERS);
    const movesData = opening.op === "file" && ["read", "write"].includes(opening.exec[1] ?? "") && !hasFailed(ending);
    const size = movesData ? `, ${(opening.exec[1] === "read" ? ending.outBytes : ending.inBytes) ?? 0} bytes` : "";
    const text = `${stamp(opening)} ${who(opening)} (${what}) ${number(opening)}${verdict(ending)}${size}`;
    return this.#line(hasFailed(ending) ? "failure" : "aside", text);
  }

  #line(style: keyof typeof STYLES, text: string): string {
    return this.colours ? `\x1b[${STYLES[style]}m${text}\x1b[0m\n` : `${text}\n`;
  }
}
