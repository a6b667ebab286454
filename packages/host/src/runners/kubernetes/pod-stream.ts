import { createDecipheriv, randomBytes } from "node:crypto";
import { beatFrame, CIPHER, IV, KEY_BYTES, Pulse } from "@postern/protocol";
import { Output } from "../../link/guest.ts";
import type { AttachSocket, Cluster } from "./cluster.ts";
import { CONTAINER } from "./pod-spec.ts";

const STDIN = Buffer.of(0);
const STDOUT = 1;
const STDERR = 2;
const MOST_MISSED_BEATS = 4;
// The kubelet refuses very large messages, and an opening frame carries a whole request.
const MESSAGE_BYTES = 1024 * 1024;

/** The watcher's end of a sealed stream, over a pod's attached stdio. */
export class PodStream {
  readonly output = new Output();
  /** A guest is silent until it is spoken to, apart from beats, which nobody misses. */
  listener: (chunk: Buffer) => void = () => {};
  readonly ended: Promise<"closed" | "silent">;
  #end: (how: "closed" | "silent") => void = () => {};
  #socket: AttachSocket | undefined;
  #pulse: Pulse | undefined;
  readonly #batch: Buffer[] = [];
  #batchBytes = 0;

  private constructor() {
    this.ended = new Promise((resolve) => {
      this.#end = resolve;
    });
  }

  static async attach(cluster: Cluster, pod: string, command?: string[]): Promise<PodStream> {
    const stream = new PodStream();
    const key = randomBytes(KEY_BYTES);
    const decipher = createDecipheriv(CIPHER, key, IV);
    const socket = await cluster.attach(
      pod,
      CONTAINER,
      (number, chunk) => {
        if (number === STDERR) stream.output.add(chunk);
        if (number !== STDOUT || chunk.length === 0) return;
        stream.#pulse?.heard();
        stream.listener(decipher.update(chunk));
      },
      command,
    );
    stream.#socket = socket.on("close", () => stream.close());
    stream.#pulse = new Pulse(
      MOST_MISSED_BEATS,
      () => stream.write(...beatFrame("watcher")),
      () => stream.close("silent"),
    );
    stream.write(key);
    return stream;
  }

  get #backlog(): number {
    return this.#batchBytes + (this.#socket?.bufferedAmount ?? 0);
  }

  /** What is written in one tick leaves together. Returns the bytes that wait. */
  write(...parts: Buffer[]): number {
    if (!this.#socket) return 0;
    if (this.#batch.length === 0) process.nextTick(() => this.#flush());
    const copy = Buffer.concat(parts);
    this.#batch.push(copy);
    this.#batchBytes += copy.length;
    return this.#backlog;
  }

  /** The guest reads end-of-file, and leaves. */
  close(how: "closed" | "silent" = "closed"): void {
    this.#pulse?.stop();
    this.#end(how);
    this.#socket?.terminate();
    this.#socket = undefined;
  }

  #flush(): void {
    const bytes = Buffer.concat(this.#batch.splice(0));
    this.#batchBytes = 0;
    for (let at = 0; at < bytes.length; at += MESSAGE_BYTES) {
      this.#socket?.send(Buffer.concat([STDIN, bytes.subarray(at, at + MESSAGE_BYTES)]));
    }
  }
}
