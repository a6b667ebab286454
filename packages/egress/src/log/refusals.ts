import { clip, printable, shellLine } from "@postern/protocol";
import { addHostAdvice } from "../policy/denial.ts";
import { type Decision, isDecision, type LogEntry } from "./events.ts";

/** Refusals of further hosts are only counted. */
const MAX_HOSTS = 50;
const MAX_RULES_A_HOST = 4;
const MAX_REMEMBERED = 1000;

interface Refused {
  count: number;
  rules: Set<string>;
  /** The first explanation that goes beyond "it is not on the list". */
  message?: string;
  addHost?: string;
}

const text = (value: unknown): string => printable(clip(String(value), 400));

/** Gathers refusals for the end of a run, in bounded memory: one line for each host or route. */
export class RefusalCollector {
  readonly #refused = new Map<string, Refused>();
  /** NAME@HOST, for each placeholder that was sent where it is not bound. */
  readonly #unbound = new Set<string>();
  #beyond = 0;

  /** Takes any entry of the log, and keeps the refusals that a user would care about. */
  add(entry: LogEntry): void {
    if (isDecision(entry) && entry.unbound && this.#unbound.size < MAX_HOSTS) this.#unbound.add(text(entry.unbound));
    if (entry.event === "rules") this.#forget(entry.added);
    else if (entry.event === "refused" && !entry.background) this.#keep(entry);
  }

  #keep(decision: Decision): void {
    const name = text(
      decision.route ? `the route ${decision.route}` : (decision.host ?? `a request [${decision.reason}]`),
    );
    let refused = this.#refused.get(name);
    if (!refused) {
      if (this.#refused.size >= MAX_HOSTS) {
        this.#beyond++;
        return;
      }
      refused = { count: 0, rules: new Set() };
      this.#refused.set(name, refused);
    }
    refused.count++;
    if (decision.addHost) refused.addHost = text(decision.addHost);
    if (decision.allow && refused.rules.size < MAX_RULES_A_HOST) refused.rules.add(text(decision.allow));
    if (decision.reason !== "not_allowed" || !decision.allow)
      refused.message ??= text(decision.message ?? decision.reason);
  }

  /** These rules have been added since, so they are no longer advice. */
  #forget(rules: string[]): void {
    for (const [name, refused] of this.#refused) {
      const taken = rules.filter((rule) => refused.rules.delete(rule));
      if (taken.length > 0 && refused.rules.size === 0 && !refused.message) this.#refused.delete(name);
    }
  }

  /** Printable lines, with no prefix and no newline. Empty when nothing was refused. */
  summary(): string[] {
    const lines = [...this.#refused].map(([name, { count, rules, message, addHost }]) => {
      const flags = shellLine([...rules].flatMap((rule) => ["--allow", rule]));
      const advice = [message, flags && `allow it with ${flags}`, addHost && addHostAdvice(addHost)]
        .filter(Boolean)
        .join("; ");
      return `refused ${name}${count > 1 ? ` (${count} times)` : ""}: ${advice}`;
    });
    if (this.#beyond > 0) lines.push(`refused ${this.#beyond} more to other hosts: the proxy's log names them`);
    for (const binding of this.#unbound) {
      const [name, host] = binding.split("@");
      lines.push(
        `a call to ${host} held only the placeholder of ${name}: if that host is to have it, start with ${shellLine(["--secret", binding])}`,
      );
    }
    return lines;
  }
}

/** Says each of the proxy's refusals in words as it happens, and only once however often a program retries. */
export function refusalPrinter(say: (line: string) => void): RefusalCollector["add"] {
  const said = new Set<string>();
  return (entry) => {
    if (!isDecision(entry) || (entry.event !== "refused" && !entry.unbound)) return;
    const alone = new RefusalCollector();
    alone.add(entry);
    for (const line of alone.summary().filter((line) => !said.has(line))) {
      if (said.size === MAX_REMEMBERED) said.clear();
      said.add(line);
      say(line);
    }
  };
}
