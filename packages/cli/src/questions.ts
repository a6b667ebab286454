import { createInterface } from "node:readline";
import type { Question } from "@postern/egress";
import { debugFailure, messageOf, printable } from "@postern/protocol";
import type { LiveProxy, NetEvent } from "@postern/run";
import { say } from "./say.ts";

/** Asks on stderr, and gives the line that is typed, trimmed. Undefined once stdin has ended. */
export async function answerTo(question: string): Promise<string | undefined> {
  if (process.stdin.readableEnded) return undefined;
  const lines = createInterface({ input: process.stdin, terminal: false });
  process.stderr.write(question);
  const { value } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return value?.trim();
}

export const isYes = (answer = ""): boolean => /^y(es)?$/i.test(answer);

interface Waiting {
  proxy: LiveProxy;
  question: Question;
}

/** Puts the proxies' questions to the user, one at a time, on stderr and stdin. */
export class Prompter {
  readonly #lines = createInterface({ input: process.stdin, output: process.stderr });
  #queue: Waiting[] = [];
  #shown: Waiting | undefined;
  #closed = false;

  /** `onEnd` is called when nobody is left to answer. */
  constructor(onEnd: () => void) {
    this.#lines.on("line", (line) => this.#answer(line.trim()));
    this.#lines.on("SIGINT", () => this.close());
    this.#lines.on("close", () => {
      if (!this.#closed && !this.#lines.terminal) say("stdin has ended, so nobody can answer: run this at a terminal");
      this.#closed = true;
      onEnd();
    });
  }

  /** Writes a line above the question. */
  print(text: string): void {
    const redraw = this.#shown && this.#lines.terminal && !this.#closed;
    if (redraw) process.stderr.write("\r\x1b[K");
    process.stdout.write(`${text}\n`);
    if (redraw) this.#lines.prompt(true);
  }

  take(proxy: LiveProxy, event: NetEvent): void {
    if (event.event !== "asking" && event.event !== "answered") return;
    const same = (waiting: Waiting) => waiting.proxy === proxy && waiting.question.rule === event.rule;
    if (event.event === "answered") this.#withdraw(same);
    else if (!this.#queue.some(same)) this.#queue.push({ proxy, question: event });
    this.#next();
  }

  forget(proxy: LiveProxy): void {
    this.#withdraw((waiting) => waiting.proxy === proxy);
    this.#next();
  }

  close(): void {
    this.#closed = true;
    this.#lines.close();
  }

  #withdraw(gone: (waiting: Waiting) => boolean): void {
    this.#queue = this.#queue.filter((waiting) => !gone(waiting));
    if (!this.#shown || !gone(this.#shown) || this.#closed) return;
    this.#shown = undefined;
    // A yes that was half typed must not answer the next question.
    if (this.#lines.terminal) this.#lines.write(null, { ctrl: true, name: "u" });
    process.stderr.write("(no longer asked)\n");
  }

  #next(): void {
    const [next] = this.#queue;
    if (this.#shown || !next || this.#closed) return;
    this.#shown = next;
    const { rule, port, reason, message } = next.question;
    const why = reason === "not_allowed" ? "" : `${message}. `;
    const choices = port === undefined ? "y/N, or a port" : "y/N";
    this.#lines.setPrompt(printable(`${next.proxy.name}: ${why}Allow ${rule}? [${choices}] `));
    this.#lines.prompt();
  }

  #answer(text: string): void {
    if (!this.#shown) return;
    const { proxy, question } = this.#shown;
    this.#queue = this.#queue.filter((waiting) => waiting !== this.#shown);
    this.#shown = undefined;
    const onPort = question.port === undefined && /^\d+$/.test(text) && `${question.rule}:${text}`;
    const rule = isYes(text) ? question.rule : onPort;
    const answered = rule ? proxy.change({ rules: [rule] }) : proxy.decline(question.rule);
    answered.catch((error) => {
      say(`${proxy.name}: ${messageOf(error)}`);
      return proxy.decline(question.rule).catch(debugFailure("decline a host"));
    });
    this.#next();
  }
}
