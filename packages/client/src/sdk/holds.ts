import { DISPOSABLE_PARTS, messageOf, type RequestInput, requestFile } from "@postern/protocol";
import { readResult } from "../follower.ts";
import type { Launcher } from "../launcher.ts";
import { fieldsOf } from "../listing.ts";
import { Call } from "./call.ts";
import { abortedBy, failureOf, rethrow } from "./errors.ts";

/** The `open` request behind a sandbox, once it is ready. */
export interface Hold {
  n: number;
  /** Whether the sandbox goes on without this process. */
  shared: boolean;
  /** Never settles for one that is shared. */
  ended: Promise<void>;
  /** Why it has ended, if it has. */
  endedBy(): string | undefined;
  /** Closes the sandbox, and resolves once it is gone. */
  end(): Promise<void>;
}

/** The signal counts only until the sandbox is ready. */
async function unlessAborted<T>(signal: AbortSignal | undefined, giveUp: () => void, opening: Promise<T>): Promise<T> {
  signal?.addEventListener("abort", giveUp);
  if (signal?.aborted) giveUp();
  return opening.finally(() => signal?.removeEventListener("abort", giveUp));
}

/** Follows the request, and renews its lease, for as long as the sandbox lives. */
export async function ownHold(call: Call, signal: AbortSignal | undefined): Promise<Hold> {
  const ready = await unlessAborted(signal, () => call.stop(), call.started);
  if (!ready || signal?.aborted) {
    await call.settled();
    throw signal?.aborted ? abortedBy(signal) : failureOf(await call.ended);
  }
  let endedBy: string | undefined;
  const ended = call.ended
    .then(failureOf)
    .then(messageOf, messageOf)
    .then((why) => {
      endedBy = why;
    });
  return {
    n: call.n,
    shared: false,
    ended,
    endedBy: () => endedBy,
    end: () =>
      call
        .endInput()
        .catch(() => call.stop())
        .then(() => ended),
  };
}

/** Follows nothing, so it does not keep this process alive. It looks at the request's files when it is asked. */
export function sharedHold(launcher: Launcher, n: number, whoami: string | undefined): Hold {
  const { folder } = launcher;
  const { session } = launcher.host;
  function endedBy(): string | undefined {
    if (launcher.host.session !== session) return "its session is over";
    if (folder.stat(requestFile(n, "json")) && !folder.stat(requestFile(n, "exit"))) return undefined;
    return readResult(folder, n)?.message ?? "it was closed";
  }
  async function end(): Promise<void> {
    if (endedBy()) return;
    // The end of its input closes a sandbox.
    await (await Call.start(launcher, { op: "attach", target: n, whoami }, { input: "" })).settled();
    if (fieldsOf(folder, n).leaseMs !== undefined) return;
    for (const part of DISPOSABLE_PARTS) folder.remove(requestFile(n, part));
  }
  return { n, shared: true, ended: new Promise(() => {}), endedBy, end };
}

const READY = Symbol("ready");

/** Sends an `open` request that has no lease, waits for its "ready", and gives its number. */
export async function openDetached(launcher: Launcher, request: object, signal: AbortSignal | undefined) {
  const exchange = await launcher.submit({ ...request, leaseMs: undefined } as RequestInput).catch(rethrow);
  const following = launcher.follow(exchange.n, (_, stream) =>
    stream === "stdout" ? Promise.reject(READY) : undefined,
  );
  try {
    const result = await unlessAborted(signal, () => exchange.control({ action: "abort" }), following);
    throw failureOf(result);
  } catch (error) {
    if (error === READY && !signal?.aborted) return exchange.n;
    exchange.abandon();
    return signal?.aborted ? Promise.reject(abortedBy(signal)) : rethrow(error);
  } finally {
    exchange.close();
  }
}
