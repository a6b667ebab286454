import { closeSync } from "node:fs";
import { type Control, codeOf, requestFile } from "@postern/protocol";
import { type Folder, writeAll } from "@postern/system";
import { unwritable } from "./liveness.ts";

/** The launcher's files of one request. Creating `.ctl` is what reserves the number. */
export class Sender {
  readonly n: number;
  inBytes = 0;
  readonly #folder: Folder;
  #controls: number | undefined;
  #stdin: number | undefined;

  /** Reserves the first free number from `from` on. */
  constructor(folder: Folder, from: number) {
    this.#folder = folder;
    let n = from;
    while (!this.#reserve(n)) n++;
    this.n = n;
  }

  publish(request: object): void {
    this.#writing(() => this.#folder.publish(requestFile(this.n, "json"), JSON.stringify(request)));
  }

  /** Does nothing once closed. */
  control(control: Control): void {
    const fd = this.#controls;
    if (fd !== undefined) this.#writing(() => writeAll(fd, Buffer.from(`${JSON.stringify(control)}\n`)));
  }

  /** Does nothing once closed. */
  write(chunk: Uint8Array): void {
    if (this.#controls === undefined) return;
    this.#writing(() => {
      this.#stdin ??= this.#folder.recreate(requestFile(this.n, "in"));
      writeAll(this.#stdin, chunk);
    });
    this.inBytes += chunk.length;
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

  #writing(write: () => void): void {
    try {
      write();
    } catch (error) {
      throw unwritable(this.#folder.name, error);
    }
  }
}
