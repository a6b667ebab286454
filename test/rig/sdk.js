import { randomUUID } from "node:crypto";
import { connect } from "postern";
import { processesWith } from "./processes.js";
import { until } from "./scratch.js";
import { testCleanup } from "./suites.js";

/** A connection that ends with the current test. */
export async function connectTo(site, options) {
  const postern = await connect({ mailbox: site.mailbox, ...options });
  testCleanup().add(() => postern.close());
  return postern;
}

export const openOn = async (site, options) => (await connectTo(site)).open(options);

/** A name that no other test uses in the shared work tree. */
export const uniqueName = () => `t-${randomUUID().slice(0, 8)}`;

/** The error that a promise rejects with. */
export const failureOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`expected a failure, and got ${JSON.stringify(value)}`)),
    (error) => error,
  );

/** Waits for a `sleep` of this many seconds itself, not for a shell that has it in its arguments. */
export const sleeping = (seconds) => until(() => processesWith(`sleep\0${seconds}`).length > 0, "the sleep to start");

export const gone = (text) => until(() => processesWith(text).length === 0, `the processes with ${text} to go`);

/** Reads a terminal until it has shown `text`, and gives all that was read. */
export async function readUntil(terminals, name, text) {
  let seen = "";
  await until(async () => {
    seen += (await terminals.read(name)) ?? "";
    return seen.includes(text);
  }, JSON.stringify(text));
  return seen;
}
