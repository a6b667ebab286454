import { authorityOf } from "../policy/target.ts";
import { addTokens, NO_TOKENS, type Tokens } from "../usage/tokens.ts";
import { isDecision, type LogEntry } from "./events.ts";

const MAX_DESTINATIONS = 500;

/** All decisions about one destination. */
export interface Tally {
  /** HOST:PORT, or a name alone where it was only looked up. */
  destination: string;
  route?: string | undefined;
  allowed: number;
  refused: number;
  failed: number;
  /** The last decision's event and time. */
  state: "allowed" | "refused" | "failed";
  last: string;
  /** Why the last one was not allowed, and the rule that would allow it. */
  message?: string | undefined;
  allow?: string | undefined;
  addHost?: string | undefined;
  background?: true | undefined;
}

export interface TrafficReport {
  destinations: Tally[];
  /** Decisions about destinations beyond the first 500. */
  unlisted: number;
  tokens: Tokens & { calls: number; estimated: boolean };
}

/** Sums up a proxy's log in bounded memory. */
export class Traffic {
  readonly #tallies = new Map<string, Tally>();
  #unlisted = 0;
  #tokens = { ...NO_TOKENS, calls: 0, estimated: false };

  add(entry: LogEntry): void {
    if (entry.event === "usage") {
      const { calls, estimated } = this.#tokens;
      this.#tokens = { ...addTokens(this.#tokens, entry), calls: calls + 1, estimated: estimated || !!entry.estimated };
    }
    if (!isDecision(entry) || entry.host === undefined) return;
    const { event: state, time: last, host, port, route, message, allow, addHost, background } = entry;
    const destination = port === undefined ? host : authorityOf({ host, port });
    // A refused call has a line of its own, or the next allowed one would hide it.
    const key = `${destination} ${route} ${allow?.includes("/") ? allow : ""}`;
    const known = this.#tallies.get(key);
    // A flood of refusals must not hide where something did get through.
    if (!known && this.#tallies.size >= MAX_DESTINATIONS * (state === "allowed" ? 2 : 1)) {
      this.#unlisted++;
      return;
    }
    const counts = { allowed: 0, refused: 0, failed: 0, ...known };
    counts[state]++;
    this.#tallies.set(key, { destination, route, ...counts, state, last, message, allow, addHost, background });
  }

  report(): TrafficReport {
    return { destinations: [...this.#tallies.values()], unlisted: this.#unlisted, tokens: this.#tokens };
  }
}
