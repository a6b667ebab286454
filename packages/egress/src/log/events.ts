import type { Decision } from "../policy/decision.ts";
import type { Tokens } from "../usage/tokens.ts";

/** Which sandbox asks. Both are known only from the watcher's pass. */
export interface Asker {
  sandbox?: string;
  profile?: string;
}

/** A connection is held while the user decides on `rule`. */
export interface Question extends Asker {
  event: "asking";
  rule: string;
  host: string;
  port?: number | undefined;
  reason: string;
  message: string;
}

export interface RulesChanged {
  event: "rules";
  added: string[];
  removed: string[];
  /** The rules of every sandbox, after the change. */
  allow: string[];
  /** In the answer to a change: the names whose TLS is now opened under a new authority. */
  opened?: string[];
}

/** What one call to a model cost. */
export interface Usage extends Asker, Tokens {
  event: "usage";
  route: string;
  /** The reply was cut short or gave no count, so a part is judged by size. */
  estimated?: true | undefined;
}

/** What the log holds other than decisions. */
export type ProxyEvent = Question | { event: "answered"; rule: string; allowed: boolean } | RulesChanged | Usage;

export type LogEntry = Decision | (ProxyEvent & { time: string });

export const isDecision = (entry: { event: string }): entry is Decision =>
  ["allowed", "refused", "failed"].includes(entry.event);
