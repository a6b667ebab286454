import { createWriteStream } from "node:fs";
import type { Writable } from "node:stream";
import { codeOf, messageOf, printable, userPath } from "@postern/protocol";
import { openOutputFile } from "@postern/system";
import { formatRule } from "../policy/rules.ts";
import { keyWanted } from "../settings/route-definitions.ts";
import type { Settings } from "../settings/settings.ts";
import { isDecision, LOG_VERSION } from "./events.ts";

const MAX_BACKLOG_BYTES = 1024 * 1024;
const FLUSH_MS = 2000;

/** Opens a log's file once. What becomes of its path afterwards makes no difference. */
export const openLog = (path: string): Writable =>
  createWriteStream("", { fd: openOutputFile(userPath(path), "the log") });

/** The first entry of a log. */
export const listeningLine = (socket: string, { rules, routes }: Settings) => ({
  event: "listening",
  time: new Date().toISOString(),
  version: LOG_VERSION,
  socket,
  allow: [...new Set(rules.map(formatRule))],
  routes: routes.filter((route) => !keyWanted(route)).map((route) => route.name),
});

export const logLine = (entry: object): string =>
  JSON.stringify(entry, (_, value) => (typeof value === "string" ? printable(value) : value));

/** Writes JSON lines without ever waiting. While the reader is too far behind, lines are counted instead of kept. */
export class DecisionLog {
  readonly #stream: Writable;
  #dropped = 0;
  #broken = false;

  constructor(stream: Writable, notice: (message: string) => void) {
    this.#stream = stream;
    stream.on("drain", () => this.#admitDropped());
    stream.on("error", (error) => {
      if (!this.#broken) notice(`the proxy's log has stopped (${codeOf(error) ?? messageOf(error)})`);
      this.#broken = true;
    });
  }

  write(entry: { event: string }): void {
    if (this.#broken) return;
    const backlog = this.#stream.writableLength;
    // A sandbox can make decisions at will, and must not crowd out a count of tokens with them.
    if (isDecision(entry) ? this.#dropped > 0 || backlog > MAX_BACKLOG_BYTES : backlog > 2 * MAX_BACKLOG_BYTES) {
      this.#dropped++;
      return;
    }
    this.#stream.write(`${logLine(entry)}\n`);
  }

  /** Resolves when all has been written, or with false when the reader has not taken it within the time. */
  flush(timeoutMs = FLUSH_MS): Promise<boolean> {
    if (this.#broken) return Promise.resolve(true);
    this.#admitDropped();
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, timeoutMs, false);
      this.#stream.write("", () => {
        clearTimeout(timer);
        resolve(true);
      });
    });
  }

  #admitDropped(): void {
    if (this.#dropped === 0) return;
    const entry = { event: "dropped", time: new Date().toISOString(), count: this.#dropped };
    this.#dropped = 0;
    this.#stream.write(`${JSON.stringify(entry)}\n`);
  }
}
