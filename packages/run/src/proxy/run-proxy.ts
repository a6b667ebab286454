import type { Writable } from "node:stream";
import {
  authorityOf,
  DecisionLog,
  EgressProxy,
  keyWanted,
  listeningLine,
  openLog,
  RefusalCollector,
  totalOf,
} from "@postern/egress";
import { OWN_NAMES } from "../ports/mappings.ts";
import type { PartStatus, RunContext } from "../runs/run-part.ts";
import { closingLines, saveSpending, stillRefused } from "../spending/spending.ts";
import { type PreparedProxy, prepareRunProxy } from "./proxy-plan.ts";

/** The proxy of one run, with its log and the summary of what it did. */
export class RunProxy {
  readonly proxy: EgressProxy;
  /** For the sandbox. */
  readonly variables: Record<string, string>;
  /** HOST:PORT by port, for the registries that are on the user's localhost. */
  readonly onLocalhost: Map<number, string>;
  readonly opensAnything: boolean;
  readonly #context: RunContext;
  readonly #settings: PreparedProxy["settings"];
  readonly #refusals = new RefusalCollector();
  readonly #logFile: Writable | undefined;
  readonly #log: DecisionLog | undefined;

  constructor(context: RunContext, { settings, variables }: PreparedProxy) {
    const { rules, routes, git } = settings;
    const { plan, notice } = context;
    this.#context = context;
    this.#settings = settings;
    this.variables = variables;
    const local = rules.filter(({ anyAddress, host }) => anyAddress && OWN_NAMES.includes(host));
    this.onLocalhost = new Map(
      local.flatMap(({ host, port }) => (port ? [port] : [80, 443]).map((port) => [port, authorityOf({ host, port })])),
    );
    this.opensAnything = rules.length > 0 || Boolean(git) || routes.some((route) => !keyWanted(route));
    this.#logFile = plan.egressLog === undefined ? undefined : openLog(plan.egressLog);
    this.#log = this.#logFile && new DecisionLog(this.#logFile, notice);
    this.proxy = new EgressProxy(settings, { notice }).on("entry", (entry) => {
      this.#log?.write(entry);
      this.#refusals.add(entry);
    });
  }

  logListening(socket: string): void {
    this.#log?.write(listeningLine(socket, this.#settings));
  }

  status(): PartStatus {
    const { report } = this.proxy;
    return { tokens: totalOf(report.tokens), refused: stillRefused(report), calls: () => this.proxy.calls };
  }

  async stop(): Promise<void> {
    await this.proxy.close();
    await this.#log?.flush();
    this.#logFile?.destroy();
  }

  /** Stores the run's figures with its journal, and gives its closing lines. */
  summary(session: string, tookMs: number): string[] {
    const { report } = this.proxy;
    const { plan, notice } = this.#context;
    if (report.destinations.length > 0) saveSpending(plan.state, session, report, notice);
    // A plain command's stderr stays its own, for the scripts that read it.
    const spent = plan.agent !== undefined || report.tokens.calls > 0 ? closingLines(report, tookMs) : [];
    return [...this.#refusals.summary(), ...spent];
  }
}

export const makeRunProxy = async (context: RunContext): Promise<RunProxy> =>
  new RunProxy(context, await prepareRunProxy(context, process.env));
