import { Multiplexer } from "@postern/protocol";
import fc from "fast-check";
import { expect, test } from "vitest";
import { KeptChannel } from "../src/kept-channel.ts";

const KiB = 1024;
const BATCH_BYTES = 512 * KiB;
const OUTPUT = Buffer.from(Uint32Array.from({ length: 2_000_000 }, (_, index) => index).buffer);

/** A watcher at its worst: it acknowledges output at once, and writes it to `file` a whole batch late. */
function newWatcher(kept, file) {
  const inTransit = [];
  const guest = new Multiplexer({
    side: "guest",
    write: (...frame) => inTransit.push(Buffer.concat(frame)),
    accept: (channel, has) => kept.attach(channel, has),
  });
  const watcher = new Multiplexer({ side: "watcher", write: (...frame) => guest.push(Buffer.concat(frame)) });
  let received = file.length;
  const channel = watcher.open({ stdout: received, stderr: 0 });
  channel.listener = {
    data(chunk) {
      expect(chunk.equals(OUTPUT.subarray(received, received + chunk.length))).toBe(true);
      received += chunk.length;
      file.length = Math.max(file.length, received - BATCH_BYTES);
      channel.acknowledge(chunk.length);
    },
    close: (ending) => Object.assign(file, { ending, length: received }),
  };
  return (frames) => {
    for (let left = frames; left > 0 && inTransit.length > 0; left--) watcher.push(inTransit.shift());
  };
}

test("whenever watchers die, the last one gets the rest of the output and the ending", () => {
  const step = fc.record({ write: fc.nat(256 * KiB), deliver: fc.nat(2), dies: fc.nat(15).map((n) => n === 7) });
  const property = fc.property(fc.array(step, { minLength: 60, maxLength: 120 }), (steps) => {
    const kept = new KeptChannel(60_000);
    const file = { length: 0 };
    let deliver = newWatcher(kept, file);
    let written = 0;
    for (const { write, deliver: frames, dies } of steps) {
      const chunk = OUTPUT.subarray(written, kept.writable ? written + write : written);
      written += chunk.length;
      kept.write(chunk);
      deliver(frames);
      if (dies) deliver = newWatcher(kept, file);
    }
    // As a command that ends hands over what its pipe still holds, with or without credit.
    const rest = OUTPUT.subarray(written, written + 2048 * KiB);
    kept.write(rest);
    kept.close({ exit: 7 });
    newWatcher(kept, file)(Number.POSITIVE_INFINITY);
    expect(file).toEqual({ length: written + rest.length, ending: { exit: 7 } });
  });
  fc.assert(property, { seed: 20261225, numRuns: 25 });
});

test("a mailbox that has more than was ever sent cannot be continued", () => {
  const kept = new KeptChannel(60_000);
  const file = { length: 1 };
  newWatcher(kept, file)(1);
  kept.close();
  expect(file.ending.error).toBe("interrupted");
});
