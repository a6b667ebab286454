import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { connectForBulk } from "../src/sockets.ts";

test("a reader that keeps every chunk of a download has its exact bytes", async () => {
  const sent = randomBytes(8_000_000);
  const server = createServer((socket) => socket.end(sent));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  const chunks = await connectForBulk({ host: "127.0.0.1", port: server.address().port }).toArray();
  expect(Buffer.concat(chunks).equals(sent)).toBe(true);
});
