import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { certificate, KEY, proxy } from "./rig.js";

const UPLOAD = Buffer.alloc(16 * 1024 * 1024, "x");
const TRIES = 8;

// On a thread of its own, so that its reply and its reset can both arrive while the proxy is writing.
const IMPATIENT = `
const { parentPort, workerData: identity } = require("node:worker_threads");
const refuse = (socket) => socket.on("error", () => {}).once("data", () => {
  socket.pause().write("HTTP/1.1 413 Too Large\\r\\nContent-Length: 8\\r\\n\\r\\ntoo much", () => socket.destroy());
});
const options = { noDelay: true, ...identity };
const server = require(identity ? "node:tls" : "node:net").createServer(options, refuse);
server.listen(0, "127.0.0.1", () => parentPort.postMessage(server.address().port));`;

async function impatientServer(identity) {
  const workerData = identity && { key: String(identity.key), cert: String(identity.cert) };
  const worker = new Worker(IMPATIENT, { eval: true, workerData });
  onTestFinished(() => worker.terminate());
  return `127.0.0.1:${(await once(worker, "message"))[0]}`;
}

async function upload(egress, target, connection = "keep-alive") {
  const head = `POST ${target} HTTP/1.1\r\nConnection: ${connection}\r\nContent-Length: ${UPLOAD.length}\r\n\r\n`;
  const client = egress.raw(head);
  client.socket.write(UPLOAD);
  await client.until("\r\n\r\n");
  expect(client.seen()).toMatch(/^HTTP\/1.1 413 /);
  await client.until("too much");
  client.socket.destroy();
}

test.for(["keep-alive", "close"])("a 413 from a server that then hangs up reaches a %s client", async (connection) => {
  const at = await impatientServer();
  const egress = await proxy({ allow: [at] });
  for (let n = 0; n < TRIES; n++) await upload(egress, `http://${at}/`, connection);
});

test("so does one from a route's upstream, over TLS", async () => {
  const identity = certificate();
  const route = [`openai=https://${await impatientServer(identity)}`];
  const egress = await proxy({ route, ca: [identity.caFile], env: { OPENAI_API_KEY: KEY } });
  for (let n = 0; n < TRIES; n++) await upload(egress, "/openai/v1/responses");
});

test("and one in a tunnel", async () => {
  const at = await impatientServer();
  const egress = await proxy({ allow: [at] });
  for (let n = 0; n < TRIES; n++) {
    const client = egress.raw(`CONNECT ${at} HTTP/1.1\r\n\r\n`);
    await client.until("200");
    client.socket.write(Buffer.concat([Buffer.from("\0"), UPLOAD]));
    await client.until("too much");
    client.socket.destroy();
  }
});
