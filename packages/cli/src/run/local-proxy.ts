import { join } from "node:path";
import { listeningLine, logLine } from "@postern/egress/decision-log";
import { startProxy as listen } from "@postern/egress/server";
import { EGRESS_SOCKET } from "@postern/protocol/names";
import type { StartProxy } from "./proxy.ts";

/** For the local runner, which has no container to put it in: the proxy in this process. */
export const startProxy: StartProxy = async ({ places }, settings, onLine) => {
  const socket = join(places.egress ?? "", EGRESS_SOCKET);
  const proxy = await listen({ socket, settings, onDecision: (decision) => onLine(logLine(decision)) });
  onLine(logLine(listeningLine(socket, settings)));
  return () => proxy.close();
};
