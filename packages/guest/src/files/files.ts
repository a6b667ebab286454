import { readFileSync } from "node:fs";
import { type Channel, type FileRequest, type Hello, SEARCH_ARGUMENT } from "@postern/protocol";
import type { Operations } from "./operations.ts";

// All that a guest runs of the file code until it is needed. The bundler turns each `require` into a deferred start.

/** A search runs in a worker thread made from the guest's own bundle. In such a thread this never returns. */
export function searchIfWorker(): void {
  if (process.argv.at(-1) !== SEARCH_ARGUMENT) return;
  (require("./search-worker.ts") as typeof import("./search-worker.ts")).searchForEver();
}

const readBundle = (): string => readFileSync(process.argv[1] ?? "", "utf8");

/** Serves file operations. Make it before the guest changes user: the new one may be unable to read the bundle. */
export class Files {
  readonly #hello: Hello;
  #bundle: string | undefined;
  #operations: Operations | undefined;

  constructor(hello: Hello) {
    this.#hello = hello;
    if (hello.user) this.#bundle = readBundle();
  }

  serve(channel: Channel, request: FileRequest): void {
    const { Operations } = require("./operations.ts") as typeof import("./operations.ts");
    this.#operations ??= new Operations(this.#hello, () => (this.#bundle ??= readBundle()));
    void this.#operations.serve(channel, request);
  }

  /** Removes temporary folders and half-written files. */
  end(): void {
    this.#operations?.end();
  }
}
