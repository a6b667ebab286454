import { dirname } from "node:path";
import { listenOn, type Order, type Settings } from "@postern/egress";
import { PosternError, quote, userPath } from "@postern/protocol";
import { isWithin, realPath } from "@postern/settings";
import { ControlServer } from "../control/control-server.ts";
import { serveProxyRequests } from "./requests.ts";
import { ProxySupervisor } from "./supervisor.ts";

interface Sockets {
  /** The sandboxes'. */
  socket: string;
  control?: string | undefined;
}

/** For `postern egress`: keeps its daily budget, and lets `postern allow` and `postern net` reach it on `control`. */
export async function superviseProxy(
  settings: Settings,
  { socket, control }: Sockets,
  obey: (order: Order) => void,
  notice: (message: string) => void,
): Promise<Pick<ProxySupervisor, "take" | "close">> {
  if (control && isWithin(realPath(dirname(userPath(socket))), realPath(userPath(control)))) {
    const message = `--control ${quote(control)} is in the folder that sandboxes see, so they could change their own rules: put it elsewhere`;
    throw new PosternError("invalid_config", message);
  }
  const supervisor = new ProxySupervisor(settings, obey, notice);
  const requests = new ControlServer();
  serveProxyRequests(requests, () => supervisor);
  if (control) await listenOn(requests.server, control, false);
  return {
    take: (entry) => supervisor.take(entry),
    close() {
      requests.close();
      supervisor.close();
    },
  };
}
