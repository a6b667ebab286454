import type { Writable } from "node:stream";
import { DecisionLog, EgressProxy, keyWanted, listeningLine, openLog, RefusalCollector } from "@postern/egress";
import type { RunPlan } from "../run-part.ts";
import { closingLines, saveSpending } from "../spending/spending.ts";
import { type ProxyPlan, planProxy } from "./proxy-plan.ts";

/** The proxy of one run, with its log and the summary of what it did. */
export class RunProxy {
  readonly proxy: EgressProxy;
  /** For the sandbox. */
  readonly variables: Record<string, string>;
  readonly certificates: string[];
  readonly opensAnything: boolean;
  readonly #plan: RunPlan;
  readonly #settings: ProxyPlan["settings"];
  readonly #refusals = new RefusalCollector();
  readonly #logFile: Writable | undefined;
  readonly #log: DecisionLog | undefined;

  constructor(plan: RunPlan, { settings, variables }: ProxyPlan) {
    const { rules, routes, git } = settings;
    const { options, notice } = plan;
    this.#plan = plan;
    this.#settings = settings;
    this.variables = variables;
    this.certificates = settings.ca;
    this.opensAnything = rules.length > 0 || Boolean(git) || routes.some((route) => !keyWanted(route));
    this.#logFile = options.egressLog === undefined ? undefined : openLog(options.egressLog);
    this.#log = this.#logFile && new DecisionLog(this.#logFile, notice);
    this.proxy = new EgressProxy(settings, { notice }).on("entry", (entry) => {
      this.#log?.write(entry);
      this.#refusals.add(entry);
    });
  }

  logListening(socket: string): void {
    this.#log?.write(listeningLine(socket, this.#settings));
  }

  async stop(): Promise<void> {
    await this.proxy.close();
    await this.#log?.flush();
    this.#logFile?.destroy();
  }

  /** Stores the run's figures with its journal, and gives its closing lines. */
  summary(session: string, tookMs: number): string[] {
    const { report } = this.proxy;
    const { settings, options, notice } = this.#plan;
    if (report.destinations.length > 0) saveSpending(settings.state, session, report, notice);
    // A plain command's stderr stays its own, for the scripts that read it.
    const spent = options.agent !== undefined || report.tokens.calls > 0 ? closingLines(report, tookMs) : [];
    return [...this.#refusals.summary(), ...spent];
  }
}

export const planRunProxy = async (plan: RunPlan): Promise<RunProxy> =>
  new RunProxy(plan, await planProxy(plan, process.env));
