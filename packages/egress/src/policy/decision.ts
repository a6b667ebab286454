/** The version of the log's format, given in its `listening` line. */
export const LOG_VERSION = 1;

/** One line of the proxy's log. It never holds a key, a header or a query string. */
export interface Decision {
  /** `failed` is for what policy allowed and the network did not deliver. */
  event: "allowed" | "refused" | "failed";
  /** ISO 8601. */
  time: string;
  /** `connection` is for what ended before it made a request, and `lookup` for a name alone. */
  kind: "connect" | "http" | "route" | "git" | "lookup" | "connection";
  /** These two are known for a sandbox whose profile has rules of its own. */
  sandbox?: string;
  profile?: string;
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
