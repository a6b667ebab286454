export { agentHint, builtInAgents } from "./agents/agent-hint.ts";
export { agentRequest, shownCommand } from "./agents/agent-request.ts";
export { checkAgentKey, checkWatcher } from "./agents/requirements.ts";
export type { Check } from "./doctor/checks.ts";
export { diagnose } from "./doctor/doctor.ts";
