import type { Socket } from "node:net";
import { type Channel, type Ending, Multiplexer, messageOf, type Order } from "@postern/protocol";
import type { Wire } from "./wire.ts";

export function closeAfter(channel: Channel, work: Promise<void> | undefined): void {
  work?.then(
    () => channel.close({ exit: 0 } satisfies Ending),
    (error) => channel.close({ error: "sandbox_lost", message: messageOf(error) } satisfies Ending),
  );
}

export interface LinkParts {
  input: Socket;
  output: Socket;
  wire: Wire;
  accept(channel: Channel, opening: unknown): void;
  /** The stream has ended, or gone silent. */
  lost(): void;
}

/** The guest's end of one watcher's stream. */
export class Link {
  readonly #parts: LinkParts;
  readonly #multiplexer: Multiplexer;
  #dropped = false;

  constructor(parts: LinkParts) {
    const { input, output, wire, accept } = parts;
    this.#parts = parts;
    const lost = () => this.#dropped || parts.lost();
    const write = wire(input, output, (chunk) => this.#dropped || this.#multiplexer.push(chunk), lost);
    this.#multiplexer = new Multiplexer({
      side: "guest",
      accept,
      write: (header, payload) => this.#dropped || write(header, payload),
    });
    input.on("end", lost).on("error", lost);
    output.on("error", lost);
  }

  open(opening: unknown): Channel {
    if (this.#dropped) process.nextTick(() => this.drop());
    return this.#multiplexer.open(opening);
  }

  /** Lets go of the stream, and stops whatever still listens to one of its channels. */
  drop(): void {
    this.#dropped = true;
    this.#parts.input.destroy();
    this.#parts.output.destroy();
    for (const { listener } of this.#multiplexer.channels) {
      listener.message?.({ type: "stop", graceMs: 0 } satisfies Order);
    }
  }
}
