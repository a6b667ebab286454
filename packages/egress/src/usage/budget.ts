import { EventEmitter, once } from "node:events";
import { messageOf, steadyMs } from "@postern/protocol";
import { Denial } from "../policy/denial.ts";
import { DailyUsage } from "./daily-usage.ts";
import { formatCount } from "./tokens.ts";

export interface BudgetSettings {
  /** For as long as the proxy runs. */
  tokens?: number | undefined;
  /** For all of the user's proxies together. */
  daily?: number | undefined;
}

const overBudget = (name: string, limit: number, spent: number, wayOut: string) =>
  new Denial(
    "over_budget",
    `the ${name} of ${formatCount(limit)} tokens is spent (${formatCount(spent)} used): ${wayOut}`,
  );

/** The most that today's models write in one reply. */
export const LONGEST_REPLY = 128_000;

/** A call that is under way. */
export interface Call {
  /** The most that it is expected to cost. */
  expected: number;
  spent: number;
}

/**
 * What the routes may still spend. A call starts only if some would be left once those under way had cost all that is
 * expected of them. None is ever cut off, so the last one can pass the limit.
 */
export class Budget {
  readonly #limits: BudgetSettings;
  readonly #notice: (message: string) => void;
  readonly #today: DailyUsage | undefined;
  readonly #calls = new Set<Call>();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #spent = 0;
  /** The part of `#spent` that has gone into the daily count. */
  #stored = 0;
  /** A request does not show what its server adds, such as a stored conversation, so earlier calls are the guide. */
  #dearest = 0;
  #stopped: string | undefined;
  #saidWaiting = false;
  #beganAt = Number.NEGATIVE_INFINITY;
  #endedAt = Number.NEGATIVE_INFINITY;

  constructor(limits: BudgetSettings, notice: (message: string) => void) {
    this.#limits = limits;
    this.#notice = notice;
    this.#today = limits.daily ? new DailyUsage() : undefined;
  }

  /** How many calls to models are under way, and when the last began and ended, by `steadyMs`. */
  get calls() {
    return { underWay: this.#calls.size, beganAt: this.#beganAt, endedAt: this.#endedAt };
  }

  get limited(): boolean {
    return Boolean(this.#limits.tokens || this.#limits.daily);
  }

  /** Waits while calls under way may need all that is left. Throws as `left` does, and when `signal` aborts. */
  async begin(expected: number, signal: AbortSignal): Promise<Call> {
    while (this.#reserved() >= this.left()) {
      if (!this.#saidWaiting) this.#notice("calls under way may need the rest of the budget, so others wait for them");
      this.#saidWaiting = true;
      await once(this.#changes, "change", { signal });
    }
    const call = { expected, spent: 0 };
    this.#beganAt = steadyMs();
    this.#calls.add(call);
    return call;
  }

  /** Called once a call's request has been read, and as its reply's counts pass. */
  update(call: Call, { expected = call.expected, spent = call.spent }: Partial<Call>): void {
    this.#spent += spent - call.spent;
    Object.assign(call, { expected, spent });
    this.#changes.emit("change");
  }

  /** Frees what a call did not need, and lets the user's other proxies see what it has spent. */
  end(call: Call): void {
    this.#endedAt = steadyMs();
    this.#calls.delete(call);
    this.#dearest = Math.max(this.#dearest, call.spent);
    try {
      if (call.spent > 0) this.#today?.add(call.spent);
      this.#stored += call.spent;
    } catch (error) {
      this.#notice(messageOf(error));
    }
    this.#changes.emit("change");
  }

  /** Refuses all further calls, if there is a limit that could no longer be kept. */
  stopUncounted(route: string): void {
    if (!this.limited || this.#stopped) return;
    this.#stopped = `a reply on the route ${route} gave no count of its tokens, so the budget cannot be kept and further calls are stopped: have the client ask for counts (stream_options.include_usage, for chat completions), or start again without a budget`;
    this.#notice(this.#stopped);
  }

  /** Throws once either budget is spent, or cannot be kept. */
  left(): number {
    const { tokens = Number.POSITIVE_INFINITY, daily = Number.POSITIVE_INFINITY } = this.#limits;
    if (this.#stopped) throw new Denial("over_budget", this.#stopped);
    if (this.#spent >= tokens) throw overBudget("budget", tokens, this.#spent, "start again with a larger --budget");
    const today = this.#storedToday() + this.#spent - this.#stored;
    if (today >= daily) {
      throw overBudget("daily budget", daily, today, "wait for midnight, or raise proxy.dailyBudget and start again");
    }
    return Math.min(tokens - this.#spent, daily - today);
  }

  #reserved(): number {
    const least = this.#dearest || LONGEST_REPLY;
    // A call that has cost more than was expected may not be done yet.
    return [...this.#calls].reduce((sum, { expected, spent }) => sum + Math.max(expected - spent, least - spent, 1), 0);
  }

  #storedToday(): number {
    try {
      return this.#today?.total() ?? 0;
    } catch (error) {
      throw new Denial("over_budget", `the daily budget's count cannot be read: ${messageOf(error)}`);
    }
  }
}
