export { agentRequest, checkWatcher, shownCommand } from "./agents/agent-request.ts";
export { agentHint, builtInAgents } from "./agents/presets.ts";
export type { Check } from "./doctor/checks.ts";
export { diagnose } from "./doctor/doctor.ts";
