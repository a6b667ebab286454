import { join } from "node:path";
import { startProxy as listen } from "@postern/egress/server";
import { EGRESS_SOCKET } from "@postern/protocol/names";
import { printable } from "@postern/protocol/printable";
import type { StartProxy } from "./proxy.ts";

/** For the local runner, which has no container to put it in: the proxy in this process. */
export const startProxy: StartProxy = async ({ places }, settings, onLine) => {
  const proxy = await listen({
    socket: join(places.egress ?? "", EGRESS_SOCKET),
    settings,
    onDecision: (decision) =>
      onLine(JSON.stringify(decision, (_, value) => (typeof value === "string" ? printable(value) : value))),
  });
  return () => proxy.close();
};
