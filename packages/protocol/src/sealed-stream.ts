import { FrameType, frameHeader } from "./frames.ts";

// A sealed stream is for a guest behind a network, whose stdout is copied to a log. The watcher's first bytes are a
// key, with which the guest encrypts all that it writes. Each side beats, since neither would notice the other vanish.

/** Set in the environment of a guest whose stream is sealed. */
export const SEALED_VARIABLE = "POSTERN_GUEST_SEALED";

/** For secrecy in the log alone: the transport has its own integrity. A key serves one stream, so the IV is fixed. */
export const CIPHER = "aes-256-ctr";
export const KEY_BYTES = 32;
export const IV = Buffer.alloc(16);

const BEAT_MS = 5000;

/** A frame that the other side ignores, since it is for a channel that this side never opens. */
export const beatFrame = (from: "watcher" | "guest"): [Buffer, Buffer] => [
  frameHeader(FrameType.data, from === "watcher" ? 2 ** 32 - 1 : 2 ** 32 - 2, 1),
  Buffer.alloc(1),
];

/** Beats, and notices silence. It counts beats and not time, so a side that was itself held up blames nobody. */
export class Pulse {
  readonly #timer: NodeJS.Timeout;
  #missed = 0;

  constructor(mostMissed: number, beat: () => void, onSilence: () => void) {
    this.#timer = setInterval(() => (++this.#missed > mostMissed ? onSilence() : beat()), BEAT_MS);
  }

  heard(): void {
    this.#missed = 0;
  }

  stop(): void {
    clearInterval(this.#timer);
  }
}
