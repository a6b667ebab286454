import * as fs from "node:fs";
import { mkdir, open, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { DRAFT_PREFIX, debugFailure, type FileAction, PosternError } from "@postern/protocol";
import { READ_FLAGS, reading, requirePlain } from "./contents.ts";
import { fileFailure, pathFault } from "./failures.ts";
import type { Roots } from "./roots.ts";

const MAX_EDIT_BYTES = 64 * 1024 * 1024;

/** The mode of the file that is about to be replaced, if there is one. */
function modeToKeep(place: string): number | undefined {
  const stats = fs.lstatSync(place, { throwIfNoEntry: false });
  return stats && requirePlain(stats).mode & 0o7777;
}

/** Cuts one input into the contents of several files. */
function splitter(input: AsyncIterator<Buffer>): (size: number) => AsyncGenerator<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  return async function* (size) {
    for (let left = size; left > 0; ) {
      if (rest.length === 0) {
        const next = await input.next();
        if (next.done) throw new PosternError("invalid_request", "the input is shorter than the sizes in files");
        rest = next.value;
      }
      const piece = rest.subarray(0, left);
      rest = rest.subarray(piece.length);
      left -= piece.length;
      yield piece;
    }
  };
}

/** Replaces files whole, through a draft beside each. For a small file, the thread pool would double the time. */
export class Writer {
  /** The drafts that exist now. */
  readonly drafts = new Set<string>();
  /** The last change that is queued for each place. */
  readonly #turns = new Map<string, Promise<unknown>>();

  async write(place: string, content: AsyncIterable<Buffer> | Buffer[], mode?: number): Promise<void> {
    await this.#replace(place, content, mode, (commit) => this.#inTurn(place, commit));
  }

  /** Every path is checked before the first file is written. */
  async writeMany({ files }: FileAction<"writeMany">, input: AsyncIterator<Buffer>, roots: Roots): Promise<void> {
    const contentOf = splitter(input);
    for (const { path, place, size, mode } of files.map((file) => ({ ...file, place: roots.file(file.path) }))) {
      await this.write(place, contentOf(size), mode).catch((error) => Promise.reject(fileFailure(error, path)));
    }
  }

  /** Appends take turns with each other and with edits, so that none is split or lost. */
  append(place: string, content: AsyncIterable<Buffer>): Promise<void> {
    return this.#inTurn(place, async () => {
      await mkdir(dirname(place), { recursive: true });
      const file = await open(place, READ_FLAGS | fs.constants.O_WRONLY | fs.constants.O_APPEND | fs.constants.O_CREAT);
      try {
        requirePlain(await file.stat());
        for await (const chunk of content) await file.writeFile(chunk);
      } finally {
        await file.close();
      }
    });
  }

  /** A free name, which is in `drafts` until the caller deletes it there. */
  draftFor(place: string): string {
    const draft = join(dirname(place), DRAFT_PREFIX + Math.random().toString(36).slice(2));
    this.drafts.add(draft);
    return draft;
  }

  /** Edits of one file take turns, so that none is lost. Bytes outside the match stay as they are. */
  edit(place: string, { path, oldText, newText }: FileAction<"edit">, stopped: AbortSignal): Promise<void> {
    return this.#inTurn(place, async () => {
      stopped.throwIfAborted();
      const bytes = await reading(place, (file, size) => {
        if (size <= MAX_EDIT_BYTES) return file.readFile();
        throw pathFault("too_large", path, `has ${size} bytes, and edit ends at ${MAX_EDIT_BYTES}: use a command`);
      });
      const old = Buffer.from(oldText);
      const at = bytes.indexOf(old);
      if (at === -1) throw pathFault("no_match", path, "does not contain oldText: copy it exactly, white space too");
      if (bytes.includes(old, at + 1)) {
        throw pathFault("ambiguous_match", path, "contains oldText more than once: add the text around it");
      }
      const parts = [bytes.subarray(0, at), Buffer.from(newText), bytes.subarray(at + old.length)];
      await this.#replace(place, parts, undefined, (commit) => commit());
    });
  }

  async #replace(
    place: string,
    content: AsyncIterable<Buffer> | Buffer[],
    wantedMode: number | undefined,
    schedule: (commit: () => Promise<void>) => Promise<void>,
  ): Promise<void> {
    const oldMode = modeToKeep(place);
    // A rename would replace a file that its permissions protect.
    if (oldMode !== undefined && wantedMode === undefined) fs.accessSync(place, fs.constants.W_OK);
    const mode = wantedMode ?? oldMode;
    fs.mkdirSync(dirname(place), { recursive: true });
    const draft = this.draftFor(place);
    try {
      const fd = fs.openSync(draft, "wx", mode === undefined ? 0o666 : 0o600);
      try {
        for await (const chunk of content) fs.writeFileSync(fd, chunk);
        if (mode !== undefined) fs.fchmodSync(fd, mode);
      } finally {
        fs.closeSync(fd);
      }
      await schedule(async () => fs.renameSync(draft, place));
    } catch (error) {
      await rm(draft, { force: true }).catch(debugFailure("removing a draft"));
      throw error;
    } finally {
      this.drafts.delete(draft);
    }
  }

  async #inTurn(place: string, change: () => Promise<void>): Promise<void> {
    const turn = (this.#turns.get(place) ?? Promise.resolve()).then(change, change);
    this.#turns.set(place, turn);
    try {
      await turn;
    } finally {
      if (this.#turns.get(place) === turn) this.#turns.delete(place);
    }
  }
}
