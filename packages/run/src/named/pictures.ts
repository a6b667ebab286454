import { join } from "node:path";
import { type Extent, Follower, openMailbox, type Picture, Screen } from "@postern/client";
import { debugFailure, PosternError, type TerminalSize } from "@postern/protocol";
import { readStoredIfWhole, type StoredFormat, writeStored } from "@postern/system";
import * as z from "zod/mini";
import type { RunFolder } from "../runs/run-folder.ts";

const SCREEN: StoredFormat<Picture> = {
  what: "the run's saved screen",
  version: 1,
  schema: z.object({ cols: z.int(), rows: z.int(), offset: z.int(), paint: z.string() }),
};
/** The most output that someone who attaches has to go through, unless the supervisor is behind. */
const SAVE_EVERY_BYTES = 512 * 1024;
/** A flood scrolls by long before anyone could read it, so an emulator that is further behind than this skips ahead. */
const MAX_BACKLOG_BYTES = 4 * 1024 * 1024;

const fileIn = ({ path }: RunFolder): string => join(path, "screen.json");
const blank = (size: TerminalSize): Picture => ({ ...size, offset: 0, paint: "" });
const extentOf = (copy: Screen): Extent => ({
  from: { stdout: copy.offset },
  keepBytes: MAX_BACKLOG_BYTES,
  onSkip: (bytes) => copy.skip(bytes),
});

/** Follows a named run's terminal, and keeps a recent picture of it in the run's folder. */
export class SavedScreen {
  readonly extent: Extent;
  readonly #folder: RunFolder;
  readonly #copy: Screen;
  #savedAt = 0;

  constructor(folder: RunFolder, size: TerminalSize, reply: (text: string) => void) {
    this.#folder = folder;
    this.#copy = new Screen(blank(size), reply);
    this.extent = extentOf(this.#copy);
  }

  async draw(chunk: Buffer): Promise<void> {
    await this.#copy.draw(chunk);
    if (this.#copy.offset - this.#savedAt >= SAVE_EVERY_BYTES) await this.#save();
  }

  /** The output does not say where the size changed, so a picture has to. */
  resize(size: TerminalSize): void {
    this.#copy.resize(size);
    void this.#save();
  }

  async #save(): Promise<void> {
    const picture = await this.#copy.picture();
    this.#savedAt = picture.offset;
    if (this.#folder.replaced) return;
    try {
      writeStored(SCREEN, fileIn(this.#folder), picture, { fsync: false });
    } catch (error) {
      // On a full disk the last picture stands, and it is still true of its own offset.
      debugFailure("saving a run's screen")(error);
    }
  }
}

/** The terminal of request `n`, which began at `firstSize`, as it is now and fitted to `size`. */
export async function currentPicture(folder: RunFolder, n: number, firstSize: TerminalSize, size: TerminalSize) {
  const copy = new Screen(readStoredIfWhole(SCREEN, fileIn(folder)) ?? blank(firstSize));
  const mailbox = await openMailbox(folder.mailbox);
  const follower = new Follower(mailbox, n, extentOf(copy));
  const caughtUp = new PosternError("aborted", "there is no more output yet");
  const began = performance.now();
  follower.fail(caughtUp);
  await follower
    .read((chunk, stream) => {
      // A program that never pauses would otherwise be followed for ever.
      if (performance.now() - began > 2000) throw caughtUp;
      return stream === "stdout" && copy.draw(chunk);
    })
    .catch((error) => error === caughtUp || Promise.reject(error))
    .finally(() => mailbox.close());
  copy.resize(size);
  return copy.picture();
}
