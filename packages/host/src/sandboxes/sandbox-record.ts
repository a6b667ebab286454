import { LINK_VERSION } from "@postern/protocol";
import type { Sandbox } from "./sandbox.ts";

/** What the claims file keeps of a durable sandbox, so that the next watcher can have the same one. */
export interface SandboxRecord {
  /** The version of the link that its guest speaks, and of this record. */
  version: number;
  /** What its runner knows it by. */
  handle: string;
  sandbox: Omit<Sandbox, "link" | "kind">;
}

export function recordOf({ link, kind: _, ...sandbox }: Sandbox): SandboxRecord {
  // The guest has the variables already, and they may be secret.
  const spec = { ...sandbox.spec, env: {}, services: undefined };
  return { version: LINK_VERSION, handle: link.guest.lasting?.handle ?? "", sandbox: { ...sandbox, spec } };
}
