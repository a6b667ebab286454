import { appendFileSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { codeOf, PosternError, quote, tolerate } from "@postern/protocol";
import { parseStored, type StoredFormat, userFolder } from "@postern/system";
import * as z from "zod";

/** One line of a day's file. */
const CALL: StoredFormat<{ tokens: number }> = {
  what: "the day's count of tokens",
  version: 1,
  schema: z.object({ tokens: z.number().nonnegative() }),
};

/** In the user's own time zone. */
const today = (now = new Date()): string =>
  new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);

function tokensIn(line: string, file: string): number {
  try {
    return parseStored(CALL, line, file).tokens;
  } catch (error) {
    // A full disk cut it short.
    return tolerate("damaged_file")(error) ?? 0;
  }
}

/** The tokens that all of the user's proxies have spent today: a file a day, to which each appends a line a call. */
export class DailyUsage {
  readonly #folder = join(userFolder("STATE"), "usage");
  /** The file only grows, so each line is parsed once. */
  #read = { file: "", bytes: 0, total: 0 };

  constructor() {
    this.#append("");
    const past = readdirSync(this.#folder).filter((name) => name < today(new Date(Date.now() - 2 * 86_400_000)));
    for (const name of past) rmSync(join(this.#folder, name), { force: true });
  }

  add(tokens: number): void {
    this.#append(`${JSON.stringify({ version: CALL.version, tokens })}\n`);
  }

  total(): number {
    const file = this.#file();
    const size = statSync(file, { throwIfNoEntry: false })?.size ?? 0;
    if (file !== this.#read.file || size < this.#read.bytes) this.#read = { file, bytes: 0, total: 0 };
    if (size > this.#read.bytes) {
      const added = readFileSync(file).subarray(this.#read.bytes);
      const whole = added.subarray(0, added.lastIndexOf("\n") + 1);
      for (const line of whole.toString().split("\n").filter(Boolean)) this.#read.total += tokensIn(line, file);
      this.#read.bytes += whole.length;
    }
    return this.#read.total;
  }

  #file(): string {
    return join(this.#folder, `${today()}.jsonl`);
  }

  #append(text: string): void {
    try {
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      appendFileSync(this.#file(), text, { mode: 0o600 });
    } catch (error) {
      const message = `the daily budget's count in ${quote(this.#folder)} cannot be written (${codeOf(error)}): set XDG_STATE_HOME to a folder that can`;
      throw new PosternError("invalid_config", message);
    }
  }
}
