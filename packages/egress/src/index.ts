export { gitPathOf } from "./git/git-router.ts";
export { DecisionLog, listeningLine, logLine, openLog } from "./log/decision-log.ts";
export { isDecision, type LogEntry, type Question, type RulesChanged } from "./log/events.ts";
export { RefusalCollector, refusalPrinter } from "./log/refusals.ts";
export type { Tally, TrafficReport } from "./log/traffic.ts";
export { addHostAdvice } from "./policy/denial.ts";
export { formatRule } from "./policy/rules.ts";
export { authorityOf } from "./policy/target.ts";
export { EgressProxy, type NetReport, type RulesChange } from "./proxy.ts";
export { REGISTRIES } from "./settings/registries/registries.ts";
export { UserSettings } from "./settings/registries/user-settings.ts";
export {
  BUILT_IN_ROUTES,
  INFERENCE_CALLS,
  isUpstream,
  keyFileVariable,
  keyWanted,
  planRoutes,
} from "./settings/route-definitions.ts";
export { expandRules } from "./settings/rule-sets.ts";
export { boundSecrets, dotenvFileOf, parseBinding } from "./settings/secrets.ts";
export { type GitAccess, prepareProxy, type Route, type Settings } from "./settings/settings.ts";
export { socketServer, writeOffer } from "./socket.ts";
export { formatCount, totalOf } from "./usage/tokens.ts";
