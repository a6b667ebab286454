import { closeSync, fstatSync } from "node:fs";
import { type Control, codeOf, debugFailure, requestFile, steadyMs } from "@postern/protocol";
import { type Folder, writeAll } from "@postern/system";
import { unwritable } from "./liveness.ts";

/** What the watcher has passed on and the guest may not have yet. A durable run's next watcher reads it again. */
const IN_FLIGHT_BYTES = 3 * 1024 * 1024;
/** Dropping the start of `.in` leaves up to 7 MiB, so it is not worth doing for less than this. */
const LEAST_STORED_BYTES = 12 * 1024 * 1024;
const DISK_SHARE = 1 / 3;
const SEND_AGAIN_MS = 250;
/** How long a closed sender still tries to store its last controls, if its process lives. */
const LAST_TRY_MS = 60_000;

/** The launcher's files of one request. Creating `.ctl` is what reserves the number. */
export class Sender {
  readonly n: number;
  inBytes = 0;
  readonly #folder: Folder;
  readonly #controls: number;
  #published = false;
  #controlBytes = 0;
  /** Lines that are not known to be whole in `.ctl`. A full disk may have taken their start. */
  #unsent = "";
  #nextTry: NodeJS.Timeout | undefined;
  #closedAt: number | undefined;
  #stdin: number | undefined;
  #dropped = 0;
  #mostStored: number | undefined;
  #inputFailure: unknown;

  /** Reserves a free number from `from` on. */
  constructor(folder: Folder, from: number) {
    this.#folder = folder;
    let n = from;
    let controls = this.#reserve(n);
    while (controls === undefined) {
      n = this.#lastTakenFrom(n) + 1;
      controls = this.#reserve(n);
    }
    this.n = n;
    this.#controls = controls;
  }

  publish(request: object): void {
    try {
      this.#folder.publish(requestFile(this.n, "json"), JSON.stringify(request));
      this.#published = true;
    } catch (error) {
      throw unwritable(this.#folder.name, error);
    }
  }

  /**
   * Does nothing once closed. A control that throws is never sent. One that stops the request, or whose start a full disk
   * has taken, does not throw: it is sent when there is room.
   */
  control(control: Control): void {
    if (this.#closedAt !== undefined) return;
    const earlier = this.#unsent;
    this.#unsent += `${JSON.stringify(control)}\n`;
    const failure = this.#send();
    if (!failure || control.action === "abort" || control.action === "close") return;
    if (fstatSync(this.#controls).size > this.#controlBytes + Buffer.byteLength(earlier)) return;
    this.#unsent = earlier;
    throw unwritable(this.#folder.name, failure);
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
    if (this.#closedAt !== undefined) return;
    this.#closedAt = steadyMs();
    if (!this.#published) this.#unsent = "";
    this.#closeInput();
    this.#send();
  }

  #closeInput(): void {
    if (this.#stdin !== undefined) closeSync(this.#stdin);
    this.#stdin = undefined;
  }

  /** Returns the failure, if there is one. `.ctl` stays open past `close` for as long as there is more to try. */
  #send(): unknown {
    clearTimeout(this.#nextTry);
    const bytes = Buffer.from(this.#unsent);
    let failure: unknown;
    try {
      writeAll(this.#controls, bytes, this.#controlBytes);
      this.#controlBytes += bytes.length;
      this.#unsent = "";
    } catch (error) {
      failure = error;
      debugFailure(`sending a control to request ${this.n}`)(error);
    }
    const closedMs = this.#closedAt === undefined ? 0 : steadyMs() - this.#closedAt;
    if (failure && closedMs < LAST_TRY_MS) this.#nextTry = setTimeout(() => this.#send(), SEND_AGAIN_MS).unref();
    else if (this.#closedAt !== undefined) this.#closeControls();
    return failure;
  }

  /** A share may report a lost write only now, and in a timer nobody would catch that. */
  #closeControls(): void {
    try {
      closeSync(this.#controls);
    } catch (error) {
      debugFailure(`closing the controls of request ${this.n}`)(error);
    }
  }

  /** Goes in growing strides, since a crowd of launchers takes hundreds of numbers between two beats. */
  #lastTakenFrom(taken: number): number {
    let last = taken;
    for (let stride = 1; stride >= 1; ) {
      const isTaken = this.#folder.stat(requestFile(last + stride, "json")) !== undefined;
      if (isTaken) last += stride;
      stride = isTaken ? stride * 2 : stride / 2;
    }
    return last;
  }

  /** The open `.ctl`, if the number was free. */
  #reserve(n: number): number | undefined {
    const taken = () => this.#folder.stat(requestFile(n, "json")) ?? this.#folder.stat(requestFile(n, "exit"));
    if (taken()) return undefined;
    let fd: number;
    try {
      fd = this.#folder.create(requestFile(n, "ctl"));
    } catch (error) {
      if (codeOf(error) === "EEXIST") return undefined;
      throw unwritable(this.#folder.name, error);
    }
    if (!taken()) return fd;
    closeSync(fd);
    this.#folder.remove(requestFile(n, "ctl"));
    return undefined;
  }

  #writingInput(write: (name: string) => void): void {
    if (this.#closedAt !== undefined) return;
    if (this.#inputFailure) throw this.#inputFailure;
    const name = requestFile(this.n, "in");
    try {
      write(name);
    } catch (error) {
      this.#inputFailure = unwritable(this.#folder.name, error);
      // On a full disk, this is what makes room for the abort and the answer.
      this.#closeInput();
      this.#folder.remove(name);
      this.control({ action: "abort" });
      throw this.#inputFailure;
    }
  }
}
