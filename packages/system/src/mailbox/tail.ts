import { PosternError } from "@postern/protocol";
import { isShareFault } from "../folder-handle.ts";
import type { Folder } from "./folder.ts";

/** Reads a growing file once through. It holds no descriptor, so thousands can wait and a share sees fresh opens. */
export class Tail {
  offset = 0;
  /** The file's size at the last read that gave bytes. */
  size = 0;
  /** The last read met a fault of the share, so there may be more than it gave. */
  faulted = false;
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
    const found = this.#attempt(most, into);
    if (found && found.size < this.offset) {
      throw new PosternError("invalid_request", `${this.#name} shrank: only append to it`);
    }
    if (!found?.bytes.length) return undefined;
    this.size = found.size;
    this.offset += found.bytes.length;
    return found.bytes;
  }

  #attempt(most: number, into: Buffer | undefined): ReturnType<Folder["read"]> {
    this.faulted = false;
    try {
      return this.#folder.read(this.#name, most, this.offset, into);
    } catch (error) {
      if (!isShareFault(error)) throw error;
      this.faulted = true;
      return undefined;
    }
  }
}
