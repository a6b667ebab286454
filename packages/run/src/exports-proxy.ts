export { type LiveProxy, liveProxies, type ProxyChoice } from "./proxy/live-proxies.ts";
export { superviseProxy } from "./proxy/standing-proxy.ts";
export type { NetEvent, NetReport } from "./proxy/supervisor.ts";
export { summariseSession } from "./spending/session-summary.ts";
export { hostsLine, tokensLine } from "./spending/wording.ts";
