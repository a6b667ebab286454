import { closeSync, fchmodSync, writeFileSync } from "node:fs";
import { createServer, type Server, type Socket } from "node:net";
import { EGRESS_OFFER } from "@postern/protocol";
import { UntrustedFolder } from "@postern/system";

// The proxy's socket, and the offer beside it. A run has both from its start, and may never load the rest of the proxy.

/** A server whose connections are as `EgressProxy.accept` wants them. */
export const socketServer = (accept: (socket: Socket) => void): Server =>
  createServer({ allowHalfOpen: true, pauseOnConnect: true }, accept);

/** What a proxy's sandboxes need. The watcher finds it beside the socket, and passes it on. None of it is secret. */
export interface Offer {
  /** The authorities to trust, as PEM. With none, a sandbox only gets ready to be given some. */
  certificates: string[];
  variables: Record<string, string>;
}

export const isEmpty = ({ certificates, variables }: Offer): boolean =>
  certificates.length + Object.keys(variables).length === 0;

/** Replaces the offer in the socket's folder, which may be a mailbox, or with undefined removes it. */
export function writeOffer(path: string, offer: Offer | undefined): void {
  using folder = new UntrustedFolder(path);
  if (!offer) return void folder.unlink(EGRESS_OFFER);
  folder.replace(EGRESS_OFFER, (draft) => {
    const fd = folder.create(draft);
    try {
      fchmodSync(fd, 0o644);
      writeFileSync(fd, JSON.stringify({ version: 1, ...offer }));
    } finally {
      closeSync(fd);
    }
  });
}
