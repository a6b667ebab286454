import {
  awakeTimeout,
  Channel,
  type Ending,
  type InputFrom,
  type InputTaken,
  type Keep,
  type Order,
  type Started,
  type Stream,
  TextFilter,
  WINDOW_BYTES,
} from "@postern/protocol";

const BLOCK_BYTES = 64 * 1024;

/** The end of a stream, by offset. It is kept in blocks, so that a million tiny writes cost no more than a large one. */
class RecentBytes {
  readonly #blocks: Buffer[] = [];
  #start = 0;
  #end = 0;

  push(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; ) {
      const used = this.#end % BLOCK_BYTES;
      if (used === 0) this.#blocks.push(Buffer.allocUnsafeSlow(BLOCK_BYTES));
      const copied = chunk.copy(this.#blocks.at(-1) as Buffer, used, at);
      at += copied;
      this.#end += copied;
    }
  }

  /** Lets go of what is older than the last `bytes`. */
  trim(bytes: number): void {
    for (; this.#end - this.#start - BLOCK_BYTES >= bytes; this.#start += BLOCK_BYTES) this.#blocks.shift();
  }

  /** Everything from `offset` on. Undefined when that is no longer here, or never was. */
  from(offset: number): Buffer | undefined {
    if (offset < this.#start || offset > this.#end) return undefined;
    return Buffer.concat(this.#blocks).subarray(offset - this.#start, this.#end - this.#start);
  }
}

/** A watcher that dies has at most a window unacknowledged, and one batch acknowledged but not yet written. */
const KEPT_BYTES = WINDOW_BYTES + 1024 * 1024;
const TIMEOUT_GRACE_MS = 2000;
const CANNOT_CONTINUE = "the output in the mailbox is not what the last watcher left, so it cannot be continued";

const nothing = () => {};

/**
 * The channel that durable work sees. It stays the same while each watcher's real one comes and goes. A real one
 * whose watcher is gone gets no more credit, which is what makes the work wait.
 */
export class KeptChannel extends Channel {
  readonly #output = { stdout: new RecentBytes(), stderr: new RecentBytes() };
  /** Plain output is filtered here already, so that an offset means the same here as in `.out`. */
  readonly #filter: TextFilter | undefined;
  readonly #taken: InputTaken = {};
  readonly #obeyed = new Set<string>();
  readonly #callOffTimeout: () => void;
  #real: Channel | undefined;
  #feeder = 0;
  /** Input that the work has not consumed, and how much of it came on earlier channels. */
  #unconsumed = { all: 0, earlier: 0 };
  #started: Started | undefined;
  #ending: Ending | undefined;
  #timedOut = false;

  constructor(timeoutMs: number, plain = false) {
    super(nothing, nothing);
    this.#filter = plain ? new TextFilter() : undefined;
    this.#callOffTimeout = awakeTimeout(timeoutMs, () => {
      this.#timedOut = true;
      this.stop(TIMEOUT_GRACE_MS);
    });
  }

  /** Tells a watcher all that its mailbox lacks, and carries on with that one. Returns whether that was possible. */
  attach(real: Channel, has: Pick<Keep, Stream>): boolean {
    const [stdout, stderr] = [this.#output.stdout.from(has.stdout), this.#output.stderr.from(has.stderr)];
    if (!stdout || !stderr) {
      this.stop(0);
      real.close({ error: "interrupted", message: CANNOT_CONTINUE } satisfies Ending);
      return false;
    }
    this.#real = real;
    this.#unconsumed.earlier = this.#unconsumed.all;
    real.listener = {
      data: (chunk, stream) => this.#take(chunk, stream),
      message: (message) => this.#obey(message as Order | InputFrom),
      drain: () => this.listener.drain?.(),
    };
    if (this.#started) real.signal({ ...this.#started, taken: this.#taken } satisfies Started);
    real.write(stdout, "stdout");
    real.write(stderr, "stderr");
    if (this.#ending) real.close(this.#ending);
    else if (real.writable) this.listener.drain?.();
    return true;
  }

  detach(): void {
    if (this.#real) this.#real.listener = {};
  }

  stop(graceMs: number): void {
    this.listener.message?.({ type: "stop", graceMs } satisfies Order);
  }

  override get writable(): boolean {
    return this.#real?.writable ?? false;
  }

  override write(chunk: Buffer, stream: Stream = "stdout"): boolean {
    return this.#send(this.#filter?.push(chunk) ?? chunk, stream);
  }

  override signal(message: unknown): void {
    this.#started ??= message as Started;
    this.#real?.signal(message);
  }

  override close(ending: unknown = {}): void {
    if (this.#ending) return;
    this.#callOffTimeout();
    if (this.#filter) this.#send(this.#filter.end(), "stdout");
    this.#ending = { ...(ending as Ending), ...(this.#timedOut && { error: "timeout" }) };
    this.#real?.close(this.#ending);
  }

  override acknowledge(bytes: number): void {
    const earlier = Math.min(bytes, this.#unconsumed.earlier);
    this.#unconsumed = { all: this.#unconsumed.all - bytes, earlier: this.#unconsumed.earlier - earlier };
    this.#real?.acknowledge(bytes - earlier);
  }

  #send(chunk: Buffer, stream: Stream): boolean {
    if (this.#ending) return false;
    // While there is credit, nothing waits to be sent.
    if (this.writable) this.#output[stream].trim(KEPT_BYTES);
    this.#output[stream].push(chunk);
    return this.#real?.write(chunk, stream) ?? false;
  }

  #take(chunk: Buffer, stream: Stream): void {
    this.#taken[this.#feeder] = (this.#taken[this.#feeder] ?? 0) + chunk.length;
    this.#unconsumed.all += chunk.length;
    this.listener.data?.(chunk, stream);
  }

  /** Each watcher reads the controls from their start, so an order may come again. */
  #obey(message: Order | InputFrom): void {
    if (message.type === "from") this.#feeder = message.n;
    else if (!message.id) this.listener.message?.(message);
    else if (!this.#obeyed.has(message.id)) {
      this.#obeyed.add(message.id);
      this.listener.message?.(message);
    }
  }
}
