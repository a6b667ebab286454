import { Writable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { FrameParser, FrameType, frameHeader, frameWriter } from "../src/frames.ts";
import { Multiplexer, WINDOW_BYTES } from "../src/multiplexer.ts";
import { cuts, holds, inChunks, parseAll } from "./seeded.js";

const bytes = (constraints) => fc.uint8Array(constraints).map((array) => Buffer.from(array));
const frame = fc.record({ type: fc.integer({ min: 1, max: 6 }), channel: fc.nat(5), payload: bytes({ minLength: 1 }) });
const encode = ({ type, channel, payload }) => Buffer.concat([frameHeader(type, channel, payload.length), payload]);
const noise = fc
  .array(fc.oneof({ arbitrary: frame.map(encode), weight: 4 }, { arbitrary: bytes(), weight: 1 }))
  .map(Buffer.concat);

/** Data may come in pieces, so it is compared a byte at a time. */
const flat = (frames) =>
  frames.flatMap(({ type, channel, payload }) =>
    type === FrameType.data || type === FrameType.errorData
      ? [...payload].map((byte) => `${type} ${channel} ${byte}`)
      : `${type} ${channel} ${payload.toString("hex")}`,
  );

test("frames survive any chunking", () => {
  holds(
    fc.property(fc.array(frame), cuts, (frames, at) => {
      const { items, code } = parseAll(new FrameParser(1024), inChunks(Buffer.concat(frames.map(encode)), at));
      expect([flat(items), code]).toEqual([flat(frames), undefined]);
    }),
  );
});

test("arbitrary bytes parse the same in any chunks, or fail as a lost sandbox", () => {
  holds(
    fc.property(noise, cuts, (stream, at) => {
      const [whole, pieces] = [[stream], inChunks(stream, at)].map((chunks) => parseAll(new FrameParser(1024), chunks));
      expect([flat(pieces.items), pieces.code]).toEqual([flat(whole.items), whole.code]);
      expect([undefined, "sandbox_lost"]).toContain(whole.code);
    }),
  );
});

test("arbitrary bytes can do no more to a watcher's channels than lose the sandbox", () => {
  holds(
    fc.property(noise, cuts, (stream, at) => {
      const watcher = new Multiplexer({ side: "watcher", write() {}, accept() {} });
      for (const opening of [1, 2]) watcher.open(opening);
      const { code } = parseAll({ push: (chunk) => [watcher.push(chunk)] }, inChunks(stream, at));
      expect([undefined, "sandbox_lost"]).toContain(code);
    }),
  );
});

function pair() {
  const [toGuest, toWatcher, accepted] = [[], [], []];
  const side = (name, queue) =>
    new Multiplexer({
      side: name,
      write: (...parts) => queue.push(...parts),
      accept: (channel) => accepted.push(channel),
    });
  const [watcher, guest] = [side("watcher", toGuest), side("guest", toWatcher)];
  function deliver() {
    while (toGuest.length + toWatcher.length > 0) {
      for (const chunk of toGuest.splice(0)) guest.push(chunk);
      for (const chunk of toWatcher.splice(0)) watcher.push(chunk);
    }
  }
  return { watcher, accepted, deliver };
}

test("a slow reader stalls its own channel only, and loses nothing", () => {
  const { watcher, accepted, deliver } = pair();
  const [slow, quick] = [0, 1].map((index) => {
    const state = { channel: watcher.open(index), bytes: 0, closed: false, reading: index === 1 };
    state.channel.listener = {
      data({ length }) {
        state.bytes += length;
        if (state.reading) state.channel.acknowledge(length);
      },
      close() {
        state.closed = true;
      },
    };
    return state;
  });
  deliver();
  for (const channel of accepted) {
    expect(channel.write(Buffer.alloc(3 * WINDOW_BYTES))).toBe(false);
    channel.close();
  }
  deliver();
  expect([slow.bytes, slow.closed, quick.bytes, quick.closed]).toEqual([WINDOW_BYTES, false, 3 * WINDOW_BYTES, true]);
  slow.reading = true;
  slow.channel.acknowledge(slow.bytes);
  deliver();
  expect([slow.bytes, slow.closed]).toEqual([3 * WINDOW_BYTES, true]);
});

test("a guest that sends past its credit is garbled", () => {
  const { watcher } = pair();
  watcher.open({});
  const data = encode({ type: FrameType.data, channel: 1, payload: Buffer.alloc(65_536) });
  expect(() => watcher.push(Buffer.concat(Array(WINDOW_BYTES / 65_536 + 1).fill(data)))).toThrow("credit");
});

test("a writer may reuse its buffer at once, while the bytes wait for credit or for a slow stream", async () => {
  const [received, sent] = [[], []];
  let watcher;
  const slow = new Writable({
    write: (chunk, _, done) =>
      setImmediate(() => {
        watcher.push(chunk);
        done();
      }),
  });
  const guest = new Multiplexer({
    side: "guest",
    write: frameWriter(slow),
    accept(channel) {
      const scratch = Buffer.alloc(300_000);
      for (let n = 0; n < 60; n++) {
        const piece = scratch.fill(n).subarray(0, [7, 40_000, 70_000, 300_000][n % 4]);
        sent.push(Buffer.from(piece));
        channel.write(piece);
      }
      channel.close();
    },
  });
  const write = (...frame) => setImmediate(() => guest.push(Buffer.concat(frame)));
  watcher = new Multiplexer({ side: "watcher", write, accept() {} });
  const channel = watcher.open({});
  const data = (chunk) => {
    received.push(Buffer.from(chunk));
    channel.acknowledge(chunk.length);
  };
  await new Promise((close) => {
    channel.listener = { data, close };
  });
  expect(Buffer.concat(received).equals(Buffer.concat(sent))).toBe(true);
});
