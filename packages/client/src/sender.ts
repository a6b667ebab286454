import { closeSync } from "node:fs";
import { type Control, codeOf, debugFailure, requestFile } from "@postern/protocol";
import { type Folder, writeAll } from "@postern/system";
import { unwritable } from "./liveness.ts";

/** What the watcher has passed on and the guest may not have yet. A durable run's next watcher reads it again. */
const IN_FLIGHT_BYTES = 3 * 1024 * 1024;
/** Dropping the start of `.in` leaves up to 7 MiB, so it is not worth doing for less than this. */
const LEAST_STORED_BYTES = 12 * 1024 * 1024;
const DISK_SHARE = 1 / 3;
const STOP_AGAIN_MS = 250;

/** The launcher's files of one request. Creating `.ctl` is what reserves the number. */
export class Sender {
  readonly n: number;
  inBytes = 0;
  readonly #folder: Folder;
  #controls: number | undefined;
  #stdin: number | undefined;
  #dropped = 0;
  #mostStored: number | undefined;
  #inputFailure: unknown;

  /** Reserves the first free number from `from` on. */
  constructor(folder: Folder, from: number) {
    this.#folder = folder;
    let n = from;
    while (!this.#reserve(n)) n++;
    this.n = n;
  }

  publish(request: object): void {
    try {
      this.#folder.publish(requestFile(this.n, "json"), JSON.stringify(request));
    } catch (error) {
      throw unwritable(this.#folder.name, error);
    }
  }

  /** Does nothing once closed. An `abort` or a `close` never throws: while a full disk refuses it, it is tried again. */
  control(control: Control): void {
    const fd = this.#controls;
    if (fd === undefined) return;
    try {
      writeAll(fd, Buffer.from(`${JSON.stringify(control)}\n`));
    } catch (error) {
      if (control.action !== "abort" && control.action !== "close") throw unwritable(this.#folder.name, error);
      debugFailure(`stopping request ${this.n}`)(error);
      setTimeout(() => this.control(control), STOP_AGAIN_MS).unref();
    }
  }

  /** Does nothing once closed. If the chunk cannot be stored, the request is aborted, since its input has a gap. */
  write(chunk: Uint8Array): void {
    this.#writingInput((name) => {
      this.#stdin ??= this.#folder.recreate(name);
      writeAll(this.#stdin, chunk, this.inBytes);
      this.inBytes += chunk.length;
    });
  }

  /** Whether `.in` takes more than its share of the mailbox's disk. */
  get needsRoom(): boolean {
    const stored = this.inBytes - this.#dropped;
    if (this.#stdin === undefined || stored < LEAST_STORED_BYTES) return false;
    this.#mostStored ??= (this.#folder.freeBytes + stored) * DISK_SHARE;
    return stored >= this.#mostStored;
  }

  /** Turns the start of `.in` into a hole. `taken` is how much the watcher has passed on. */
  dropTaken(taken: number): void {
    const start = taken - IN_FLIGHT_BYTES;
    const old = this.#stdin;
    if (old === undefined || start <= this.#dropped) return;
    this.#writingInput((name) => {
      this.#stdin = this.#folder.dropStart(name, start, this.inBytes);
      this.#dropped = start;
      closeSync(old);
    });
  }

  close(): void {
    for (const fd of [this.#controls, this.#stdin]) if (fd !== undefined) closeSync(fd);
    this.#controls = undefined;
    this.#stdin = undefined;
  }

  #reserve(n: number): boolean {
    const taken = () => this.#folder.stat(requestFile(n, "json")) ?? this.#folder.stat(requestFile(n, "exit"));
    if (taken()) return false;
    try {
      this.#controls = this.#folder.create(requestFile(n, "ctl"));
    } catch (error) {
      if (codeOf(error) === "EEXIST") return false;
      throw unwritable(this.#folder.name, error);
    }
    if (!taken()) return true;
    this.close();
    this.#folder.remove(requestFile(n, "ctl"));
    return false;
  }

  #writingInput(write: (name: string) => void): void {
    if (this.#controls === undefined) return;
    if (this.#inputFailure) throw this.#inputFailure;
    const name = requestFile(this.n, "in");
    try {
      write(name);
    } catch (error) {
      this.#inputFailure = unwritable(this.#folder.name, error);
      // On a full disk, this is what makes room for the abort and the answer.
      if (this.#stdin !== undefined) closeSync(this.#stdin);
      this.#stdin = undefined;
      this.#folder.remove(name);
      this.control({ action: "abort" });
      throw this.#inputFailure;
    }
  }
}
