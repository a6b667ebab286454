import type { Tokens } from "../usage/tokens.ts";

/** The version of the log's format, given in its `listening` line. */
export const LOG_VERSION = 1;

/** One line of the proxy's log. It never holds a key, a header or a query string. */
export interface Decision extends Asker {
  /** `failed` is for what policy allowed and the network did not deliver. */
  event: "allowed" | "refused" | "failed";
  /** ISO 8601. */
  time: string;
  /** `connection` is for what ended before it made a request, and `lookup` for a name alone. */
  kind: "connect" | "http" | "route" | "git" | "lookup" | "connection";
  host?: string;
  port?: number;
  method?: string;
  path?: string;
  route?: string;
  /** NAME@HOST for `--secret`: the call held that placeholder, which is not bound there. */
  unbound?: string;
  /** The address that was dialled. */
  address?: string;
  /** The upstream proxy that carried it, as HOST:PORT. */
  via?: string;
  /** Readers must tolerate other reasons. */
  reason?: string;
  message?: string;
  /** The rule that would have allowed it. */
  allow?: string;
  /** The name to give `--add-host`, if it is meant for a server in the sandbox. */
  addHost?: string;
  /** The host is one that an agent only calls by itself. */
  background?: true;
}

/** What is known about a request before it is decided. */
export type Subject = Omit<Decision, "event" | "time" | "reason" | "message" | "allow" | "addHost" | "background">;

/** Which sandbox asks. Both come from the watcher's pass, for a sandbox whose profile has rules of its own. */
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
