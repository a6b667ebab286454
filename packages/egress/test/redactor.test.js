import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Redactor } from "../src/secrets/redactor.ts";
import { WebSocketRedactor } from "../src/secrets/websocket-redactor.ts";
import { KEY } from "./rig.js";

const redacted = (key, chunks) => {
  const redactor = new Redactor([key]);
  return chunks.map((chunk) => redactor.push(Buffer.from(chunk))).join("") + redactor.end();
};

test("however a stream is cut, the result is that of replacing in the whole", () => {
  const text = (minLength) => fc.string({ unit: fc.constantFrom("x", "y"), minLength, maxLength: 6 });
  const property = fc.property(text(1), fc.array(text(0)), (key, chunks) => {
    expect(redacted(key, chunks)).toBe(chunks.join("").replaceAll(key, "[redacted]"));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("the key is found in a URL and in JSON too", () => {
  const echo = `${encodeURIComponent(KEY)} ${KEY.replace("/", "\\/")} ${KEY}`;
  expect(redacted(KEY, [...echo])).toBe("[redacted] [redacted] [redacted]");
});

test.for(["ü", "\\u00fc", "\\u00FC"])("a key beyond ASCII is found in JSON that writes %s", (letter) => {
  const echo = `"d${letter}mmy/password" "d${letter}mmy\\/password"`;
  expect(redacted("dümmy/password", [echo])).toBe('"[redacted]" "[redacted]"');
});

test.for(["", "a", "ab"])("a key beyond ASCII is found in base64, after %j", (start) => {
  const key = "dümmy-password-0123456789";
  expect(redacted(key, [Buffer.from(start + key).toString("base64")])).toMatch(/^.{0,4}\[redacted\].{0,4}$/);
});

test("only a tail that begins the key is held back", () => {
  const redactor = new Redactor([KEY]);
  expect(String(redactor.push(Buffer.from("data: sk-d\n\n")))).toBe("data: sk-d\n\n");
  expect(String(redactor.push(Buffer.from("a task-")))).toBe("a ta");
  expect(String(redactor.push(Buffer.from("list")))).toBe("sk-list");
});

function frame(first, text) {
  const head = text.length < 126 ? [first, text.length] : [first, 126, text.length >> 8, text.length & 255];
  return Buffer.concat([Buffer.from(head), Buffer.from(text)]);
}

function messagesIn(bytes) {
  const messages = [];
  let open;
  for (let at = 0; at < bytes.length; ) {
    const [first, short] = bytes.subarray(at);
    const start = at + (short === 126 ? 4 : 2);
    at = start + (short === 126 ? bytes.readUInt16BE(at + 2) : short);
    const text = bytes.toString("latin1", start, at);
    if (first & 8) {
      messages.push([first & 15, text]);
      continue;
    }
    expect((first & 15) === 0).toBe(open !== undefined);
    open = [open?.[0] ?? first & 15, (open?.[1] ?? "") + text];
    if (!(first & 0x80)) continue;
    messages.push(open);
    open = undefined;
  }
  return messages;
}

test.each([1, 3, 50, 1000])("WebSocket messages in chunks of %i keep their shape and lose the key", async (size) => {
  const long = "z".repeat(300);
  const bytes = Buffer.concat([
    frame(0x01, KEY.slice(0, 9)),
    frame(0x89, `ping ${KEY}`),
    frame(0x80, `${KEY.slice(9)} sk-`),
    frame(0x82, long + KEY),
    frame(0x81, ""),
  ]);
  const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, n) =>
    bytes.subarray(n * size, (n + 1) * size),
  );
  const passed = await Readable.from(chunks)
    .pipe(new WebSocketRedactor(new Redactor([KEY])))
    .toArray();
  expect(messagesIn(Buffer.concat(passed))).toEqual([
    [9, "ping [redacted]"],
    [1, "[redacted] sk-"],
    [2, `${long}[redacted]`],
    [1, ""],
  ]);
});

test("a compressed WebSocket frame is not passed on", async () => {
  await expect(new WebSocketRedactor(new Redactor([KEY])).end(frame(0xc1, "x")).toArray()).rejects.toThrow(
    "cannot be checked",
  );
});
