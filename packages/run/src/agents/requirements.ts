export { checkAgentKey, checkIsolated } from "./agent-request.ts";
export { routeOfAgent } from "./presets.ts";
