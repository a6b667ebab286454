const HANDSHAKE_RECORD = 22;
const CLIENT_HELLO = 1;
const SERVER_NAME = 0;

/** `name` is absent when the hello names no server. */
export type Hello = { kind: "tls"; name?: string } | { kind: "incomplete" } | { kind: "malformed" };

/** Reads TLS's length-prefixed fields in order, and throws a RangeError rather than run past the end. */
class Fields {
  #rest: Buffer;

  constructor(bytes: Buffer) {
    this.#rest = bytes;
  }

  get done(): boolean {
    return this.#rest.length === 0;
  }

  take(length: number): Buffer {
    if (length > this.#rest.length) throw new RangeError("a field runs past its end");
    const taken = this.#rest.subarray(0, length);
    this.#rest = this.#rest.subarray(length);
    return taken;
  }

  number(width: number): number {
    return this.take(width).readUIntBE(0, width);
  }

  vector(width: number): Buffer {
    return this.take(this.number(width));
  }
}

function nameIn(body: Buffer): Hello {
  const hello = new Fields(body);
  hello.take(2 + 32); // version, random
  hello.vector(1); // session
  hello.vector(2); // cipher suites
  hello.vector(1); // compression methods
  if (hello.done) return { kind: "tls" };
  const extensions = new Fields(hello.vector(2));
  let name: string | undefined;
  while (!extensions.done) {
    const type = extensions.number(2);
    const extension = new Fields(extensions.vector(2));
    if (type !== SERVER_NAME) continue;
    // With two names, the server might act on the one that was not checked.
    const names = new Fields(extension.vector(2));
    if (name !== undefined || names.number(1) !== 0) return { kind: "malformed" };
    name = names.vector(2).toString("latin1");
    if (!names.done || !extension.done) return { kind: "malformed" };
  }
  return hello.done ? { kind: "tls", name } : { kind: "malformed" };
}

/** Finds the server name in the first bytes of a TLS connection, however the hello is split into records. */
export function readClientHello(bytes: Buffer): Hello {
  const message = Buffer.alloc(bytes.length);
  let filled = 0;
  for (let at = 0; at + 5 <= bytes.length; ) {
    const length = bytes.readUInt16BE(at + 3);
    if (bytes[at] !== HANDSHAKE_RECORD || bytes[at + 1] !== 3 || length === 0) return { kind: "malformed" };
    if (at + 5 + length > bytes.length) break;
    filled += bytes.copy(message, filled, at + 5, at + 5 + length);
    at += 5 + length;
    if (message[0] !== CLIENT_HELLO) return { kind: "malformed" };
    const whole = 4 + message.readUIntBE(1, 3);
    if (filled < whole) continue;
    try {
      return filled === whole ? nameIn(message.subarray(4, whole)) : { kind: "malformed" };
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      return { kind: "malformed" };
    }
  }
  return { kind: "incomplete" };
}
