import type { Cipher } from "node:crypto";
import type { Socket } from "node:net";
import { awakeTimeout, beatFrame, CIPHER, frameWriter, IV, KEY_BYTES, Pulse } from "@postern/protocol";

type Write = (header: Buffer, payload: Buffer) => void;
type Receive = (chunk: Buffer) => void;

export type Wire = (input: Socket, output: Socket, receive: Receive, onSilence: () => void) => Write;

// A minute: longer than the watcher waits for the guest, so that the watcher is the one to name the cause.
const MOST_MISSED_BEATS = 12;
const FIRST_WORD_MS = 60_000;

/** Frames as they are. Returns the way to send one. */
export function plainWire(input: Socket, output: Socket, receive: Receive, onSilence: () => void): Write {
  // An engine may never close stdin when the watcher dies while the container starts.
  const callOff = awakeTimeout(FIRST_WORD_MS, onSilence);
  input.once("data", callOff).once("close", callOff);
  input.on("data", receive);
  return frameWriter(output);
}

/** The guest's end of a sealed stream. It writes nothing before it has the key. */
export function sealedWire(input: Socket, output: Socket, receive: Receive, onSilence: () => void): Write {
  // Loaded here, so that other guests start without it.
  const { createCipheriv } = process.getBuiltinModule("node:crypto");
  const send = frameWriter(output);
  let opening = Buffer.alloc(0);
  let cipher: Cipher | undefined;
  const write: Write = (header, payload) => cipher && send(cipher.update(header), cipher.update(payload));
  const pulse = new Pulse(MOST_MISSED_BEATS, () => write(...beatFrame("guest")), onSilence);
  input.once("close", () => pulse.stop());
  input.on("data", (chunk) => {
    pulse.heard();
    if (cipher) return receive(chunk);
    opening = Buffer.concat([opening, chunk]);
    if (opening.length < KEY_BYTES) return;
    cipher = createCipheriv(CIPHER, opening.subarray(0, KEY_BYTES), IV);
    receive(opening.subarray(KEY_BYTES));
  });
  return write;
}
