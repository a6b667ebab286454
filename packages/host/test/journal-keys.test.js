import { generateKeyPairSync } from "node:crypto";
import { expect, test } from "vitest";
import { Transcriber } from "../src/journal/transcriber.ts";

const { privateKey, publicKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const pem = privateKey.export({ type: "pkcs8", format: "pem" });

function transcribe(text, step) {
  const [transcriber, bytes] = [new Transcriber([]), Buffer.from(text)];
  let shown = "";
  for (let at = 0; at < bytes.length; at += step) shown += transcriber.push(bytes.subarray(at, at + step));
  return shown + transcriber.end();
}

test.for([1, 7, 100_000])("a private key that comes in pieces of %i bytes is masked, and no more", (step) => {
  const masked = pem.replace(/^[^-\n].*/gm, "***");
  expect(transcribe(`before\n${pem}after\n`, step)).toBe(`before\n${masked}after\n`);
  expect(transcribe(JSON.stringify(pem), step)).toBe('"-----BEGIN PRIVATE KEY-----***-----END PRIVATE KEY-----\\n"');
  expect(transcribe(pem.slice(0, 200), step)).toBe("-----BEGIN PRIVATE KEY-----\n***\n***\n***");
});

test.for([
  publicKey.export({ type: "spki", format: "pem" }),
  "It starts with -----BEGIN PRIVATE KEY----- and so on.\n",
])("a public key, and prose about private ones, stay: %#", (text) => expect(transcribe(text, 5)).toBe(text));
