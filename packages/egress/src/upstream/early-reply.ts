import type { Socket } from "node:net";

// A server may answer and leave while its client still sends, as with a 413. Each hop then has a write that fails and a
// reply that it has not read yet, and Node throws the reply away with the socket.

export const LINGER_MS = 2000;

type Done = (error?: Error | null) => void;

/** Holds back a failed write's error until all that the peer sent has been read. */
export function readBeforeFailing(socket: Socket): void {
  const { _write: write, _writev: writev } = socket;
  const later =
    (done: Done): Done =>
    (error) => {
      if (!error || !socket.readable) return done(error);
      const fail = () => {
        clearTimeout(timer);
        socket.off("end", fail).off("close", fail);
        done(error);
      };
      const timer = setTimeout(fail, LINGER_MS).unref();
      socket.once("end", fail).once("close", fail);
    };
  socket._write = (chunk, encoding, done) => write.call(socket, chunk, encoding, later(done));
  socket._writev = (chunks, done) => writev?.call(socket, chunks, later(done));
}

export function destroyAfter(socket: Socket, ms: number): void {
  const timer = setTimeout(() => socket.destroy(), ms).unref();
  socket.once("close", () => clearTimeout(timer));
}

/** Closes once all is written, but reads on for a moment, so that a peer that is still sending sees the reply. */
export function closeLingering(socket: Socket): void {
  if (socket.writableFinished) destroyAfter(socket, LINGER_MS);
  else socket.once("finish", () => destroyAfter(socket, LINGER_MS)).end();
}
