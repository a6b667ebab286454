import {
  asPosternError,
  type Control,
  ControlParser,
  messageOf,
  type Order,
  PosternError,
  requestFile,
} from "@postern/protocol";
import { type Folder, Tail } from "@postern/system";
import { Closed } from "./verdict.ts";

const CONTROL_BYTES_A_LOOK = 64 * 1024;
const STDIN_CHUNK_BYTES = 256 * 1024;
const MAX_EARLY_ORDERS = 16;
/** A longer time between two looks was a sleep or a stall of the watcher's own, which is not the launcher's fault. */
const LONGEST_LOOK_MS = 500;
const ENDING_SIGNALS = new Set(["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGKILL"]);

/** Where a launcher's input goes once its command runs. */
export interface Recipient {
  readonly writable: boolean;
  /** `from` is the request whose `.in` the chunk comes from. `chunk` may be reused after the call. */
  write(chunk: Buffer, from?: number): void;
  /** How much of that request's `.in` an earlier watcher passed on. */
  taken?(from: number): number;
  order(order: Exclude<Order, { type: "stop" }>): void;
}

/** What a launcher sends after its request: the `.ctl` and `.in` files, and the lease that rests on them. */
export class Inbox {
  /** Aborted with a PosternError, by the launcher or by the watcher. The first reason stands. */
  readonly stopper = new AbortController();
  /** Until it is claimed, a signal that would end the command withdraws the request instead. */
  waiting = true;
  onFed: (bytes: number) => void = () => {};
  readonly #n: number;
  readonly #controls: Tail;
  readonly #stdin: Tail;
  readonly #parser = new ControlParser();
  readonly #leaseMs: number;
  readonly #early: Parameters<Recipient["order"]>[0][] = [];
  #lookedAt = performance.now();
  #silentMs = 0;
  #orders = 0;
  #recipient: Recipient | undefined;
  #feeding = false;
  /** The first full chunk of stdin, into which the rest are read. */
  #buffer: Buffer | undefined;
  #eofAt = Number.POSITIVE_INFINITY;

  constructor(folder: Folder, n: number, leaseMs = Number.POSITIVE_INFINITY) {
    this.#n = n;
    this.#controls = new Tail(folder, requestFile(n, "ctl"));
    this.#stdin = new Tail(folder, requestFile(n, "in"));
    this.#leaseMs = leaseMs;
  }

  get stopReason(): PosternError | undefined {
    return this.stopper.signal.reason;
  }

  connect(recipient: Recipient, stdin: boolean): void {
    this.#recipient = recipient;
    this.#feeding = stdin;
    this.#stdin.offset = recipient.taken?.(this.#n) ?? 0;
    if (this.#stdin.offset > 0) this.onFed(this.#stdin.offset);
    for (const order of this.#early.splice(0)) recipient.order(order);
    this.feed();
  }

  /** Reads what is new and checks the lease. Returns whether anything was. */
  look(refresh: boolean): boolean {
    if (this.stopReason) return false;
    if (refresh) {
      this.#controls.refresh();
      if (this.#feeding) this.#stdin.refresh();
    }
    const now = performance.now();
    this.#silentMs += Math.min(now - this.#lookedAt, LONGEST_LOOK_MS);
    this.#lookedAt = now;
    const controlled = this.#readControls();
    // A renewal may be in what cannot be read just now.
    if (this.#controls.faulted) this.#silentMs = Math.min(this.#silentMs, 0);
    if (this.#silentMs > this.#leaseMs) {
      const message = `no renew came within leaseMs (${this.#leaseMs}): the launcher has died or is stopped`;
      this.stopper.abort(new PosternError("lease_expired", message));
    }
    return this.feed() || controlled;
  }

  /** Passes on stdin while the recipient has room. Returns whether there was any. */
  feed(): boolean {
    const before = this.#stdin.offset;
    try {
      while (this.#feeding && this.#recipient?.writable && this.#stdin.offset < this.#eofAt) {
        const chunk = this.#stdin.read(Math.min(STDIN_CHUNK_BYTES, this.#eofAt - this.#stdin.offset), this.#buffer);
        if (!chunk) break;
        if (chunk.length === STDIN_CHUNK_BYTES) this.#buffer ??= chunk;
        this.#recipient.write(chunk, this.#n);
      }
    } catch (error) {
      this.#feeding = false;
      this.stopper.abort(asPosternError(error, "invalid_request"));
    }
    if (this.#feeding && this.#stdin.offset >= this.#eofAt) {
      this.#feeding = false;
      this.#recipient?.order({ type: "eof", id: `${this.#n}.eof` });
    }
    if (this.#stdin.offset > before) this.onFed(this.#stdin.offset);
    return this.#stdin.offset > before;
  }

  #readControls(): boolean {
    let chunk: Buffer | undefined;
    try {
      chunk = this.#controls.read(CONTROL_BYTES_A_LOOK);
      for (const control of chunk ? this.#parser.push(chunk) : []) this.#obey(control);
    } catch (error) {
      const where = chunk ? `${requestFile(this.#n, "ctl")}: ` : "";
      this.stopper.abort(new PosternError("invalid_request", where + messageOf(error)));
    }
    return chunk !== undefined;
  }

  #obey(control: Control): void {
    switch (control.action) {
      case "renew":
        this.#silentMs = 0;
        break;
      case "suspend":
        this.#silentMs = Number.NEGATIVE_INFINITY;
        break;
      case "eof":
        this.#eofAt = Math.min(this.#eofAt, control.bytes);
        break;
      case "resize":
        this.#order({ type: "resize", cols: control.cols, rows: control.rows });
        break;
      case "signal":
        if (this.waiting && ENDING_SIGNALS.has(control.signal)) this.#abort();
        else this.#order({ type: "signal", signal: control.signal });
        break;
      case "close":
        this.stopper.abort(new Closed(control.keepExit));
        break;
      case "abort":
        this.#abort();
        break;
      default:
        control satisfies never;
    }
  }

  #abort(): void {
    this.stopper.abort(new PosternError("aborted", "the launcher aborted the request"));
  }

  #order(given: Parameters<Recipient["order"]>[0]): void {
    const order = { ...given, id: `${this.#n}.${this.#orders++}` };
    if (this.#recipient) this.#recipient.order(order);
    else if (this.#early.push(order) > MAX_EARLY_ORDERS) this.#early.shift();
  }
}
