import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Extent, Follower, openMailbox, type Picture, Screen } from "@postern/client";
import { debugFailure, PosternError, steadyMs, type TerminalSize } from "@postern/protocol";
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
/** A picture costs more than drawing that much, so there is this long between two. */
const SAVE_AFTER_MS = 200;
/** More output than this in FLOOD_MS is a flood, which the emulator would hold up. It catches up afterwards. */
const FLOOD_BYTES = 256 * 1024;
const FLOOD_MS = 100;

const fileIn = ({ path }: RunFolder): string => join(path, "screen.json");
const blank = (size: TerminalSize): Picture => ({ ...size, offset: 0, paint: "" });
const extentOf = (copy: Screen, keepBytes: number | undefined): Extent => ({
  from: { stdout: copy.offset },
  keepBytes,
  onSkip: (bytes) => copy.skip(bytes),
});

/** Follows a named run's terminal, and keeps a recent picture of it in the run's folder. */
export class SavedScreen {
  readonly extent: Extent;
  readonly #folder: RunFolder;
  readonly #copy: Screen;
  #savedAt = 0;
  #saving: NodeJS.Timeout | undefined;
  /** How much has come since a moment less than FLOOD_MS ago. */
  #recent = { since: 0, bytes: 0 };
  #floodUntil = 0;
  #ended = false;

  constructor(folder: RunFolder, size: TerminalSize, keepBytes: number | undefined, reply: (text: string) => void) {
    this.#folder = folder;
    this.#copy = new Screen(blank(size), reply);
    this.extent = extentOf(this.#copy, keepBytes);
  }

  /** The command has written this much more, which waits on disk for `draw`. */
  expect(bytes: number): void {
    const now = steadyMs();
    if (now - this.#recent.since > FLOOD_MS) this.#recent = { since: now, bytes: 0 };
    this.#recent.bytes += bytes;
    if (this.#recent.bytes > FLOOD_BYTES) this.#floodUntil = now + FLOOD_MS;
  }

  /** The command has ended. What is not drawn yet is left to whoever attaches. */
  end(): void {
    this.#ended = true;
  }

  async draw(chunk: Buffer): Promise<void> {
    while (!this.#ended && steadyMs() < this.#floodUntil) await sleep(FLOOD_MS / 4);
    if (this.#ended) return;
    await this.#copy.draw(chunk);
    if (this.#copy.offset - this.#savedAt < SAVE_EVERY_BYTES) return;
    this.#saving ??= setTimeout(() => void this.#save(), SAVE_AFTER_MS).unref();
  }

  /** The output does not say where the size changed, so a picture has to. */
  resize(size: TerminalSize): void {
    this.#copy.resize(size);
    void this.#save();
  }

  async #save(): Promise<void> {
    clearTimeout(this.#saving);
    this.#saving = undefined;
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
export async function currentPicture(
  folder: RunFolder,
  n: number,
  { firstSize, size, keepBytes }: { firstSize: TerminalSize; size: TerminalSize; keepBytes: number | undefined },
) {
  const copy = new Screen(readStoredIfWhole(SCREEN, fileIn(folder)) ?? blank(firstSize));
  const mailbox = await openMailbox(folder.mailbox);
  const follower = new Follower(mailbox, n, extentOf(copy, keepBytes));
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
