import { PosternError } from "@postern/protocol";
import { ask } from "../control/ask.ts";
import { findRun } from "../runs/find-runs.ts";
import type { Notice } from "../runs/waiting.ts";
import { type Publication, parsePublication } from "./mappings.ts";

/** What `postern port` asks of a run. With neither field it only lists. */
export interface PortRequest {
  add?: Publication;
  /** A port on the host. */
  remove?: number;
}

/** `postern port`: publishes a port of a live run, takes one back, or with no mapping lists them. */
export async function changePorts(
  name: string,
  mapping: string | undefined,
  remove: boolean,
  notice: Notice,
): Promise<Publication[]> {
  if (remove && mapping === undefined) {
    throw new PosternError("invalid_request", "--remove needs a port: name the one on this machine");
  }
  const wanted = mapping === undefined ? undefined : parsePublication(mapping, "the port");
  const request: PortRequest = remove ? { remove: wanted?.hostPort } : { add: wanted };
  return ask((await findRun(name, notice)).folder.socket, { op: "port", ...request });
}
