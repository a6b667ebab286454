export { agentRequest, checkWatcher, shownCommand } from "./agents/agent-request.ts";
export { agentHint } from "./agents/presets.ts";
export { withServicesFrom } from "./compose/services-from.ts";
export { type StackOptions, writeStack } from "./compose/write-stack.ts";
export { type CopyOptions, copy } from "./copy.ts";
export type { Check } from "./doctor/checks.ts";
export { diagnose } from "./doctor/doctor.ts";
export { checkRun } from "./lifecycle/parts.ts";
export { run } from "./lifecycle/run.ts";
export { Notices } from "./named/notices.ts";
export { currentPicture } from "./named/pictures.ts";
export { startNamed } from "./named/start.ts";
export { folderToStop, stopRun } from "./named/stop.ts";
export { supervise } from "./named/supervisor.ts";
export { changePorts } from "./ports/ports-part.ts";
export { type LiveProxy, liveProxies, type ProxyChoice, saveRules } from "./proxy/live-proxies.ts";
export { checkKeyOfAgent } from "./proxy/proxy-plan.ts";
export { type NetEvent, openControlSocket } from "./proxy/proxy-requests.ts";
export { findCheckouts } from "./prune/checkouts.ts";
export type { Leftover } from "./prune/leftover.ts";
export { findLeftovers, removeLeftovers } from "./prune/prune.ts";
export {
  allRuns,
  findRun,
  inSandboxOf,
  type RunInfo,
  requestOf,
  runNamed,
  startedRun,
} from "./runs/find-runs.ts";
export { forOneRun, planRun, type RunSettings } from "./runs/run-plan.ts";
export { statusOf, untilWaiting } from "./runs/run-status.ts";
export { tellOfLongCopy, untilOver } from "./runs/waiting.ts";
export { hostsLine, loadSpending, tokensLine } from "./spending/spending.ts";
