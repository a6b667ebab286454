import { chmodSync, lstatSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { createServer, Socket, type SocketConstructorOpts } from "node:net";
import { join } from "node:path";
import { debugFailure, frameWriter, LINK_DIR, LINK_SOCKET } from "@postern/protocol";
import { makeOwnFolder, readingInPlace, socketAddress } from "@postern/system";

/** Longer than any start of a sandbox. */
const ABANDONED_MS = 60 * 60_000;

/** Node lets a socket choose its buffer only as it is constructed, so an unread connection moves to a new one. */
function adopt(accepted: Socket): Socket {
  const owner = accepted as Socket & { _handle: unknown };
  const handle = owner._handle;
  owner._handle = null;
  accepted.destroy();
  return readingInPlace((onread) => new Socket({ handle, onread } as SocketConstructorOpts));
}

function removeFolder(path: string): void {
  try {
    rmSync(path, { recursive: true, force: true });
  } catch (error) {
    // Nobody listens there any more. It may be root's, and then waits for root's next watcher.
    debugFailure("removing a link's folder")(error);
  }
}

/** Makes the folder for a watcher's links, which only its user can enter, and removes what killed watchers left. */
export function provideLinksFolder(state: string): string {
  const links = join(state, "links");
  makeOwnFolder(links);
  for (const path of readdirSync(links).map((name) => join(links, name))) {
    const madeAt = lstatSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Date.now() - madeAt > ABANDONED_MS) removeFolder(path);
  }
  return links;
}

/**
 * A guest's stream as a unix socket, for a sandbox in the watcher's kernel. It takes one connection, and is gone before
 * the guest hears its first word, so no command ever finds it.
 */
export class DirectLink {
  readonly mount: { source: string; target: string; readOnly: true };
  readonly #server = createServer({ pauseOnConnect: true });
  readonly #early: [header: Buffer, payload: Buffer][] = [];
  #socket: Socket | undefined;
  #listener = (_chunk: Buffer) => {};

  /** Undefined when the folder's filesystem cannot hold a socket, or is full. */
  static open(links: string): DirectLink | undefined {
    let link: DirectLink | undefined;
    try {
      makeOwnFolder(links);
      link = new DirectLink(mkdtempSync(`${links}/`));
      if (link.#listen()) return link;
    } catch (error) {
      debugFailure("making a link's socket")(error);
    }
    link?.destroy();
    return undefined;
  }

  private constructor(folder: string) {
    this.mount = { source: folder, target: LINK_DIR, readOnly: true };
    this.#server.on("connection", (accepted) => this.#accept(accepted)).on("error", debugFailure("a link's socket"));
  }

  read(listener: (chunk: Buffer) => void): void {
    this.#listener = listener;
  }

  write(header: Buffer, payload: Buffer): number {
    if (this.#socket) return frameWriter(this.#socket)(header, payload);
    this.#early.push([header, Buffer.from(payload)]);
    return 0;
  }

  /** Sends what was written, and then the guest's cue to leave. */
  end(): void {
    this.#stopListening();
    this.#socket?.end();
  }

  destroy(): void {
    this.#stopListening();
    this.#socket?.destroy();
  }

  #listen(): boolean {
    const { source } = this.mount;
    // The sandbox's user may be another.
    chmodSync(source, 0o755);
    const path = socketAddress(join(source, LINK_SOCKET), this.#server);
    return this.#server.listen({ path, exclusive: true, writableAll: true }).listening;
  }

  #accept(accepted: Socket): void {
    this.#stopListening();
    this.#socket = adopt(accepted).on("data", (chunk) => this.#listener(chunk));
    this.#socket.on("error", debugFailure("a guest's link"));
    for (const frame of this.#early.splice(0)) this.write(...frame);
  }

  #stopListening(): void {
    if (this.#socket) return;
    this.#server.close();
    removeFolder(this.mount.source);
  }
}
