import { PosternError } from "@postern/protocol/errors";
import type { Folder } from "./folder.ts";

/** Reads a growing file once through. It holds no descriptor, so thousands can wait and a share sees fresh opens. */
export class Tail {
  offset = 0;
  readonly #folder: Folder;
  readonly #name: string;

  constructor(folder: Folder, name: string) {
    this.#folder = folder;
    this.#name = name;
  }

  refresh(): void {
    this.#folder.refresh(this.#name);
  }

  /** Whether `read` would have something to say. */
  get behind(): boolean {
    return (this.#folder.stat(this.#name)?.size ?? this.offset) !== this.offset;
  }

  /** The next bytes, if there are any. Throws `invalid_request` when the file shrank or is no plain file. */
  read(most: number, into?: Buffer): Buffer | undefined {
    const found = this.#folder.read(this.#name, most, this.offset, into);
    if (found && found.size < this.offset) {
      throw new PosternError("invalid_request", `${this.#name} shrank: only append to it`);
    }
    if (!found?.bytes.length) return undefined;
    this.offset += found.bytes.length;
    return found.bytes;
  }
}
