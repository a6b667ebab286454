import { messageOf } from "@postern/protocol";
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

/** What the routes may still spend. A call that is under way is never cut off, so the last one can pass the limit. */
export class Budget {
  readonly #limits: BudgetSettings;
  readonly #notice: (message: string) => void;
  readonly #today: DailyUsage | undefined;
  #spent = 0;
  /** The part of `#spent` that has gone into the daily count. */
  #stored = 0;

  constructor(limits: BudgetSettings, notice: (message: string) => void) {
    this.#limits = limits;
    this.#notice = notice;
    this.#today = limits.daily ? new DailyUsage() : undefined;
  }

  get limited(): boolean {
    return Boolean(this.#limits.tokens || this.#limits.daily);
  }

  /** Called as a reply's counts pass. */
  spend(tokens: number): void {
    this.#spent += tokens;
  }

  /** Lets the user's other proxies see what a finished call has spent. */
  store(tokens: number): void {
    try {
      this.#today?.add(tokens);
      this.#stored += tokens;
    } catch (error) {
      this.#notice(messageOf(error));
    }
  }

  /** Throws once either budget is spent, and when the daily count cannot be read. */
  check(): void {
    const { tokens, daily } = this.#limits;
    if (tokens && this.#spent >= tokens) {
      throw overBudget("budget", tokens, this.#spent, "start again with a larger --budget");
    }
    const today = this.#storedToday() + this.#spent - this.#stored;
    if (daily && today >= daily) {
      throw overBudget("daily budget", daily, today, "wait for midnight, or raise proxy.dailyBudget and start again");
    }
  }

  #storedToday(): number {
    try {
      return this.#today?.total() ?? 0;
    } catch (error) {
      throw new Denial("over_budget", `the daily budget's count cannot be read: ${messageOf(error)}`);
    }
  }
}
