import { appendFileSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { codeOf, PosternError, quote } from "@postern/protocol";
import { userFolder } from "@postern/settings";

const VERSION = 1;

/** In the user's own time zone. */
const today = (now = new Date()): string =>
  new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);

function tokensIn(line: string): number {
  try {
    return Number(JSON.parse(line).tokens) || 0;
  } catch {
    // It is being written, or a full disk cut it short.
    return 0;
  }
}

/** The tokens that all of the user's proxies have spent today: a file a day, to which each appends a line a call. */
export class DailyUsage {
  readonly #folder = join(userFolder("STATE"), "usage");
  #own = 0;
  #read = { file: "", size: 0, total: 0 };

  constructor() {
    this.#append("");
    const past = readdirSync(this.#folder).filter((name) => name < today(new Date(Date.now() - 2 * 86_400_000)));
    for (const name of past) rmSync(join(this.#folder, name), { force: true });
  }

  add(tokens: number): void {
    this.#append(`${JSON.stringify({ version: VERSION, tokens })}\n`);
    this.#own += tokens;
  }

  /** Today's total, less all that this proxy has ever added. So it is below zero after midnight. */
  elsewhere(): number {
    const file = this.#file();
    const size = statSync(file, { throwIfNoEntry: false })?.size ?? 0;
    if (file !== this.#read.file || size !== this.#read.size) {
      const lines = size > 0 ? readFileSync(file, "utf8").split("\n") : [];
      this.#read = { file, size, total: lines.reduce((sum, line) => sum + tokensIn(line), 0) };
    }
    return this.#read.total - this.#own;
  }

  #file(): string {
    return join(this.#folder, `${today()}.jsonl`);
  }

  #append(text: string): void {
    try {
      mkdirSync(this.#folder, { recursive: true });
      appendFileSync(this.#file(), text);
    } catch (error) {
      const message = `the daily budget's count in ${quote(this.#folder)} cannot be written (${codeOf(error)}): set XDG_STATE_HOME to a folder that can`;
      throw new PosternError("invalid_config", message);
    }
  }
}
