import { once } from "node:events";
import { dirname } from "node:path";
import type { EgressProxy, LogEntry, NetReport, Question, RulesChange } from "@postern/egress";
import { PosternError, quote, userPath } from "@postern/protocol";
import { isWithin, listenOn, realPath } from "@postern/system";
import { type Caller, ControlServer } from "../control/control-server.ts";

export interface NetRequest {
  follow?: boolean | undefined;
  ask?: boolean | undefined;
}

/** What `postern net` gets: all that has happened so far, and then each entry. */
export type NetEvent = ({ event: "traffic" } & NetReport) | LogEntry | Question;

async function show(proxy: EgressProxy, { follow, ask }: NetRequest, { send, gone }: Caller): Promise<void> {
  send({ event: "traffic", ...proxy.report });
  if (!follow || gone.aborted) return;
  if (ask) proxy.askUntil(gone);
  for (const question of proxy.questions) send(question);
  proxy.on("entry", send);
  await once(gone, "abort");
  proxy.off("entry", send);
}

/** Answers `postern allow` and `postern net`. */
export function serveProxyRequests(control: ControlServer, proxy: () => Promise<EgressProxy>): void {
  control.handle("allow", async (change: RulesChange) => (await proxy()).change(change));
  control.handle("decline", async ({ rule }: { rule: string }) => (await proxy()).decline(rule));
  control.handle("net", async (request: NetRequest, caller) => show(await proxy(), request, caller));
}

/** The owner's socket of `postern egress`. `socket` is the sandboxes'. */
export async function openControlSocket(proxy: EgressProxy, path: string, socket: string): Promise<ControlServer> {
  if (isWithin(realPath(dirname(userPath(socket))), realPath(userPath(path)))) {
    const message = `--control ${quote(path)} is in the folder that sandboxes see, so they could change their own rules: put it elsewhere`;
    throw new PosternError("invalid_config", message);
  }
  const control = new ControlServer();
  serveProxyRequests(control, async () => proxy);
  await listenOn(control.server, path, "owner");
  return control;
}
