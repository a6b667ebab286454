import type { Asker, ProxyEvent } from "../log/events.ts";
import type { Credential } from "../secrets/credential.ts";
import type { Settings } from "../settings/settings.ts";
import type { Denial } from "./denial.ts";
import { Questions } from "./questions.ts";
import { allows, formatRule, isNarrow, type Reach, type Rule } from "./rules.ts";
import { type Destination, verdictOn } from "./verdict.ts";

/**
 * What the agents call by themselves, for updates, feature flags and telemetry, and work without. Such a host is refused
 * like any other, but the user is neither asked about it nor advised to allow it.
 */
const BACKGROUND_HOSTS = [
  "statsig.anthropic.com",
  "downloads.claude.ai",
  "http-intake.logs.us5.datadoghq.com",
  "browser-intake-us5-datadoghq.com",
  "ab.chatgpt.com",
  "play.googleapis.com",
];

/** The rules as they are now, and the one place where a request is checked against them. */
export class Policy {
  readonly questions: Questions;
  #shared: Rule[];
  readonly #ofProfiles: Map<string | undefined, Rule[]>;
  readonly #secrets: Rule[];
  readonly #callsAtStart: Set<string>;

  constructor({ rules, secrets, profiles, limits, callsAtStart }: Settings, report: (event: ProxyEvent) => void) {
    this.#shared = rules;
    this.#secrets = secrets;
    this.#ofProfiles = new Map(Object.entries(profiles));
    this.#callsAtStart = new Set(callsAtStart);
    this.questions = new Questions(limits.askTimeoutMs, report);
  }

  /** Those that hold for every sandbox, as a user would write them. */
  get shared(): string[] {
    return [...new Set(this.#shared.map(formatRule))];
  }

  /** The rules of any sandbox, and those that bind secrets. */
  get all(): Rule[] {
    return [this.#secrets, this.#shared, ...this.#ofProfiles.values()].flat();
  }

  /** What every sandbox is to have among its variables. */
  get variables(): Record<string, string> {
    return Object.assign({}, ...[...this.#shared, ...this.#secrets].map(({ variables }) => variables));
  }

  /** Those for a call, the most specific last, or for any call to a target. Few may travel unencrypted. */
  credentialsFor(asker: Asker, reach: Reach, secure = true): Credential[] {
    return [...this.#secrets, ...this.rulesOf(asker)]
      .filter((rule) => rule.credential && (secure || rule.plain) && allows([rule], reach))
      .sort((a, b) => (a.path ?? "").length - (b.path ?? "").length)
      .flatMap(({ credential }) => credential ?? []);
  }

  rulesOf({ profile }: Asker): Rule[] {
    const own = this.#ofProfiles.get(profile);
    return own ? [...this.#shared, ...own] : this.#shared;
  }

  /**
   * Resolves if the sandbox may go there, and otherwise rejects with the Denial. While the user is there to be asked,
   * it waits for them. It comes before any look-up, since a DNS query is itself a way out.
   */
  async decide(asker: Asker, destination: Destination, ofRoute?: Rule[]): Promise<void> {
    const verdict = () => this.verdict(asker, destination, ofRoute);
    const denial = verdict();
    if (!denial) return;
    denial.background = BACKGROUND_HOSTS.includes(destination.host) || this.#callsAtStart.delete(destination.host);
    if (denial.background) throw denial;
    await this.questions.ask(asker, destination, denial, () => !verdict());
    const final = verdict();
    if (final) throw final;
  }

  /** What the rules say now, with nobody asked. Only a rule with a method or a path adds to a route's own. */
  verdict(asker: Asker, destination: Destination, ofRoute?: Rule[]): Denial | undefined {
    const rules = this.rulesOf(asker);
    return verdictOn(ofRoute ? [...ofRoute, ...rules.filter(isNarrow)] : rules, destination);
  }

  add(rules: Rule[]): void {
    this.#shared = [...this.#shared, ...rules];
    this.questions.reconsider();
  }

  /** Takes rules from every sandbox, a profile's too. Gives those that were there. */
  remove(rules: Rule[]): string[] {
    const unwanted = new Set(rules.map(formatRule));
    const before = [this.#shared, ...this.#ofProfiles.values()].flat().map(formatRule);
    const kept = (rule: Rule) => !unwanted.has(formatRule(rule));
    this.#shared = this.#shared.filter(kept);
    for (const [profile, own] of this.#ofProfiles) this.#ofProfiles.set(profile, own.filter(kept));
    return [...unwanted].filter((rule) => before.includes(rule));
  }
}
