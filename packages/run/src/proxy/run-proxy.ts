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
import type { PartStatus, Ran, RunContext } from "../runs/run-part.ts";
import { closingLines, saveSpending, stillRefused } from "../spending/spending.ts";
import { prepareRunProxy } from "./proxy-plan.ts";

export type RunProxy = Awaited<ReturnType<typeof makeRunProxy>>;

/** The proxy of one run, with its log and the summary of what it did. */
export async function makeRunProxy(context: RunContext) {
  const { plan, notice } = context;
  const { settings, variables } = await prepareRunProxy(context);
  const { rules, routes, git } = settings;
  const local = rules.filter(({ anyAddress, host }) => anyAddress && OWN_NAMES.includes(host));
  const refusals = new RefusalCollector();
  const logFile = plan.egressLog === undefined ? undefined : openLog(plan.egressLog);
  const log = logFile && new DecisionLog(logFile, notice);
  const proxy = new EgressProxy(settings, { notice }).on("entry", (entry) => {
    log?.write(entry);
    refusals.add(entry);
  });
  return {
    proxy,
    /** For the sandbox. */
    variables,
    /** HOST:PORT by port, for the registries that are on the user's localhost. */
    onLocalhost: new Map(
      local.flatMap(({ host, port }) => (port ? [port] : [80, 443]).map((port) => [port, authorityOf({ host, port })])),
    ),
    opensAnything: rules.length > 0 || Boolean(git) || routes.some((route) => !keyWanted(route)),
    logListening: (socket: string) => log?.write(listeningLine(socket, settings)),

    status(): PartStatus {
      const { report } = proxy;
      return { tokens: totalOf(report.tokens), refused: stillRefused(report), calls: () => proxy.calls };
    },

    async stop(): Promise<void> {
      await proxy.close();
      await log?.flush();
      logFile?.destroy();
    },

    /** Stores the run's figures with its journal, and gives its closing lines. */
    summary({ session, tookMs }: Ran): string[] {
      const { report } = proxy;
      if (report.destinations.length > 0) saveSpending(plan.state, session, report, notice);
      // A plain command's stderr stays its own, for the scripts that read it.
      const spent = plan.agent !== undefined || report.tokens.calls > 0 ? closingLines(report, tookMs) : [];
      return [...refusals.summary(), ...spent];
    },
  };
}
