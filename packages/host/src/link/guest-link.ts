import { setMaxListeners } from "node:events";
import {
  asPosternError,
  awakeTimeout,
  type Channel,
  type ChannelRequest,
  clip,
  type Ending,
  type Endure,
  type ForegroundJob,
  type Forget,
  garbled,
  type Lend,
  Multiplexer,
  type Ping,
  PosternError,
  printable,
  type Writes,
} from "@postern/protocol";
import * as z from "zod";
import { Connections } from "./connections.ts";
import type { Guest } from "./guest.ts";

const MAX_BACKLOG_BYTES = 64 * 1024 * 1024;
const CONGESTED_BYTES = 4 * 1024 * 1024;
const LENDING_MS = 30_000;
const MAX_STRAY_BYTES = 16 * 1024 * 1024;

const FACTS_WITHIN_MS = 1000;

const endingSchema = z
  .object({
    exit: z.int().min(0).max(255).optional(),
    error: z
      .string()
      .regex(/^[a-z_]{1,40}$/)
      .optional(),
    message: z
      .string()
      .transform((message) => printable(clip(message, 2000)))
      .optional(),
  })
  .refine(({ exit, error }) => exit !== undefined || error !== undefined);

/** A channel's last message, made safe to pass on. Throws `sandbox_lost` when it is none. */
export function parseEnding(message: unknown): Ending {
  const parsed = endingSchema.safeParse(message);
  if (!parsed.success) throw garbled("a malformed ending");
  return parsed.data;
}

/** The watcher's end of a guest's stream. Whatever goes wrong on it costs this sandbox and nothing else. */
export class GuestLink {
  readonly guest: Guest;
  readonly connections: Connections;
  readonly #loss = new AbortController();
  readonly #multiplexer: Multiplexer;
  #backlog = 0;
  #congestion: Promise<void> | undefined;

  constructor(guest: Guest) {
    this.guest = guest;
    setMaxListeners(0, this.#loss.signal);
    this.connections = new Connections(this);
    this.#multiplexer = new Multiplexer({
      side: "watcher",
      write: (header, payload) => {
        if (this.lost.aborted) return;
        this.#backlog = guest.write(header, payload);
        if (this.#backlog <= MAX_BACKLOG_BYTES) return;
        this.cut(new PosternError("sandbox_lost", "the guest stopped reading, so the sandbox was removed"));
      },
      accept: (channel, opening) => this.connections.accept(channel, opening),
    });
    let stray = 0;
    guest.read((chunk) => {
      try {
        if (!this.lost.aborted) stray += this.#multiplexer.push(chunk);
        if (stray > MAX_STRAY_BYTES) throw garbled("endless frames for closed channels");
      } catch (error) {
        this.cut(asPosternError(error, "sandbox_lost"));
      }
    });
    void guest.ended.then((reason) => this.cut(reason));
  }

  /** Aborted, with a PosternError, once the sandbox can serve no more. */
  get lost(): AbortSignal {
    return this.#loss.signal;
  }

  open(request: ChannelRequest | Endure | Forget): Channel {
    return this.#multiplexer.open(request);
  }

  /** Opens a channel and waits for its ending. A guest that takes longer than `withinMs` is cut off. */
  ask(request: ChannelRequest | Endure, withinMs: number): Promise<Ending> {
    return new Promise((resolve, reject) => {
      this.lost.throwIfAborted();
      const late = () => new PosternError("sandbox_lost", `the guest did not answer within ${withinMs / 1000} s`);
      const callOff = awakeTimeout(withinMs, () => this.cut(late()));
      const fail = () => {
        callOff();
        reject(this.lost.reason);
      };
      this.lost.addEventListener("abort", fail, { once: true });
      this.open(request).listener = {
        close: (message) => {
          resolve(parseEnding(message));
          callOff();
          this.lost.removeEventListener("abort", fail);
        },
      };
    });
  }

  /** Throws when the guest could not take it. */
  async lend(things: Omit<Lend, "kind">): Promise<void> {
    const { error, message } = await this.ask({ kind: "lend", ...things }, LENDING_MS);
    if (error) throw new PosternError("sandbox_lost", `the sandbox could not be set up: ${message}`);
  }

  /** What the guest says that its sandbox has written. Undefined when it cannot tell, or is slow to. */
  async writes(): Promise<Writes | undefined> {
    const { allBytes, deviceBytes } = Object((await this.#ping({ writes: true })).writes);
    return [allBytes, deviceBytes].every(Number.isFinite) ? { allBytes, deviceBytes } : undefined;
  }

  /** As far as the guest can tell. */
  async foregroundJob(): Promise<ForegroundJob> {
    const { computes, newestChildMs } = Object((await this.#ping({ job: true })).job);
    return { computes: computes === true, newestChildMs: Number.isFinite(newestChildMs) ? newestChildMs : undefined };
  }

  /** While much waits to be sent: resolves once the guest has read all that, which its answer to a ping shows. */
  congestion(): Promise<void> | undefined {
    if (this.#backlog <= CONGESTED_BYTES) return this.#congestion;
    this.#congestion ??= new Promise((resolve) => {
      this.open({ kind: "ping" }).listener = {
        close: () => {
          this.#backlog = 0;
          this.#congestion = undefined;
          resolve();
        },
      };
    });
    return this.#congestion;
  }

  /** Stops listening to the guest. Whoever owns it sees `lost`, and kills it. The first reason stands. */
  cut(reason: PosternError): void {
    this.#loss.abort(reason);
  }

  /** The guest's answer, unchecked. It is empty when the guest is slow. */
  #ping(questions: Pick<Ping, "writes" | "job">): Promise<Ending> {
    return new Promise((resolve) => {
      const late = setTimeout(resolve, FACTS_WITHIN_MS, {}).unref();
      this.open({ kind: "ping", ...questions }).listener = {
        close(message) {
          clearTimeout(late);
          resolve(Object(message));
        },
      };
    });
  }
}
