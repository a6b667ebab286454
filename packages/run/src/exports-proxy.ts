export { type LiveProxy, liveProxies, type ProxyChoice } from "./proxy/live-proxies.ts";
export { checkKeyOfAgent } from "./proxy/proxy-plan.ts";
export { type NetEvent, openControlSocket } from "./proxy/proxy-requests.ts";
export { summariseSession } from "./spending/session-summary.ts";
export { hostsLine, tokensLine } from "./spending/spending.ts";
