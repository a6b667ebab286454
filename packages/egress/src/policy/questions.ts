import type { Asker, ProxyEvent, Question } from "../log/events.ts";
import type { Denial } from "./denial.ts";
import type { Destination } from "./verdict.ts";

const MAX_OPEN = 32;
const MAX_REMEMBERED = 4096;

interface Open {
  question: Question;
  answered: Promise<void>;
  /** Whether the rules now allow what was asked. */
  allowed(): boolean;
  close(): void;
}

/** What the user is being asked, one question for each rule. A yes is a new rule; all else is a no. */
export class Questions {
  readonly #timeoutMs: number;
  readonly #report: (event: ProxyEvent) => void;
  readonly #open = new Map<string, Open>();
  readonly #declined = new Set<string>();
  /** One for each user who is there to answer. */
  readonly #answerers = new Set<AbortSignal>();

  constructor(timeoutMs: number, report: (event: ProxyEvent) => void) {
    this.#timeoutMs = timeoutMs;
    this.#report = report;
  }

  get open(): Question[] {
    return [...this.#open.values()].map(({ question }) => question);
  }

  askUntil(signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#answerers.add(signal);
    signal.addEventListener("abort", () => {
      this.#answerers.delete(signal);
      if (this.#answerers.size === 0) this.closeAll();
    });
  }

  /** Whoever comes next is asked everything anew. */
  closeAll(): void {
    this.#answerers.clear();
    for (const { close } of this.#open.values()) close();
    this.#declined.clear();
  }

  /** Resolves once there is an answer, or at once if none can be had. */
  async ask(asker: Asker, { host, port }: Destination, denial: Denial, allowed: () => boolean): Promise<void> {
    const rule = denial.allow;
    if (this.#answerers.size === 0 || !rule || this.#declined.has(rule)) return;
    const open = this.#open.get(rule);
    if (open) return open.answered;
    if (this.#open.size >= MAX_OPEN || this.#declined.size >= MAX_REMEMBERED) return;
    let release: () => void;
    const answered = new Promise<void>((resolve) => {
      release = resolve;
    });
    const close = () => {
      clearTimeout(timer);
      this.#open.delete(rule);
      if (!allowed()) this.#declined.add(rule);
      this.#report({ event: "answered", rule, allowed: allowed() });
      release();
    };
    const timer = setTimeout(close, this.#timeoutMs).unref();
    const question: Question = {
      event: "asking",
      ...asker,
      rule,
      host,
      port,
      reason: denial.code,
      message: denial.message,
    };
    this.#open.set(rule, { question, answered, allowed, close });
    this.#report(question);
    return answered;
  }

  decline(rule: string): void {
    this.#open.get(rule)?.close();
  }

  /** Closes the questions that new rules have answered. */
  reconsider(): void {
    for (const { allowed, close } of this.#open.values()) if (allowed()) close();
  }
}
