import { createHash, randomBytes } from "node:crypto";
import { chmodSync, lstatSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { EGRESS_SOCKET, LENT_DIR, PASS_TARGET, PROXY_SERVICE } from "@postern/protocol";
import { dialProxy } from "../link/connections.ts";
import type { Sandbox } from "./sandbox.ts";

/**
 * Tells the proxy which sandbox a connection is from, where its profile has rules of its own. The watcher carries such
 * a sandbox's connections and puts the pass before each, so the secret never enters a sandbox.
 */
export class Passes {
  readonly #secret = randomBytes(32).toString("hex");

  /** For `host.json`, where the proxy finds it. */
  get hash(): string {
    return createHash("sha256").update(this.#secret).digest("hex");
  }

  /** Lets the sandbox reach the proxy over its stream. */
  equip({ id, kind: { profile }, spec: { egress }, link }: Sandbox): void {
    if (!egress) return;
    const pass = `CONNECT ${PASS_TARGET} HTTP/1.1\r\nPostern-Pass: ${this.#secret} ${id} ${profile.name}\r\n\r\n`;
    link.connections.offer(PROXY_SERVICE, () => {
      const proxy = dialProxy(egress);
      if (profile.hasOwnRules) proxy?.write(pass);
      return proxy;
    });
  }
}

// A launcher may serve its proxy in the mailbox, which no sandbox may see. The guest then listens on a socket of its
// own, and the watcher carries each connection to the launcher's.

/** The folder that a sandbox gets in place of the mailbox. All it holds is the way to the guest's socket. */
export function provideProxyLink(systemFiles: string): string {
  const folder = join(systemFiles, "proxy-link");
  const link = join(folder, EGRESS_SOCKET);
  mkdirSync(folder, { recursive: true });
  chmodSync(folder, 0o755);
  if (!lstatSync(link, { throwIfNoEntry: false })) symlinkSync(join(LENT_DIR, EGRESS_SOCKET), link);
  return folder;
}

export function offerMailboxProxy({ link }: Sandbox, mailbox: string): void {
  link.connections.offer(PROXY_SERVICE, () => dialProxy(mailbox));
}
