import { mkdirSync, readdirSync, rmSync, statSync, utimes, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { debugFailure } from "@postern/protocol";
import { fateOf, ownIdentity, type ProcessIdentity } from "./processes.ts";

const RETRY_MS = 20;
const RENEW_MS = 2000;
const SILENCE_MS = 15_000;
const TELL_AFTER_MS = 2000;

export interface LockOptions {
  signal?: AbortSignal | undefined;
  /** Gets one line if the wait grows long. */
  notice?: ((message: string) => void) | undefined;
  /** For work that is safe even if two do it: a living holder that has gone silent, as after Ctrl-Z, is passed over. */
  lapses?: boolean;
}

function holderOf(claim: string): ProcessIdentity | undefined {
  try {
    return JSON.parse(Buffer.from(claim.split(".")[1] ?? "", "base64url").toString()) ?? undefined;
  } catch (error) {
    return debugFailure("reading a lock's holder")(error);
  }
}

/** A holder in another container or boot cannot be asked, so it counts for as long as it renews its claim. */
function isHeld(folder: string, claim: string, lapses: boolean): boolean {
  const fate = fateOf(holderOf(claim));
  if (fate === "dead") return false;
  if (fate === "alive" && !lapses) return true;
  const renewed = statSync(join(folder, claim), { throwIfNoEntry: false })?.mtimeMs;
  // One that has just gone may be made again at any moment.
  return renewed === undefined || Math.abs(Date.now() - renewed) < SILENCE_MS;
}

/**
 * Does `work` while nobody else does any under the same `folder`, which holds only the lock. Each puts its name there
 * and then looks for another's, so a killed holder is passed over at once, however long the work of a live one takes.
 */
export async function withLock<T>(folder: string, work: () => T | Promise<T>, options: LockOptions = {}): Promise<T> {
  const { signal, notice, lapses = false } = options;
  const identity = Buffer.from(JSON.stringify(ownIdentity() ?? null)).toString("base64url");
  const own = `${Math.random().toString(36).slice(2)}.${identity}`;
  const drop = (claim: string) => rmSync(join(folder, claim), { force: true });
  let tellAt = performance.now() + TELL_AFTER_MS;
  for (;;) {
    signal?.throwIfAborted();
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    writeFileSync(join(folder, own), "");
    const others = readdirSync(folder).filter((claim) => claim !== own);
    const holder = others.find((claim) => isHeld(folder, claim, lapses));
    if (!holder) {
      others.forEach(drop);
      break;
    }
    drop(own);
    if (performance.now() > tellAt) {
      notice?.(`waiting for process ${holderOf(holder)?.pid ?? "unknown"}, which holds the lock ${folder}`);
      tellAt = Number.POSITIVE_INFINITY;
    }
    await sleep(RETRY_MS * (1 + Math.random()));
  }
  const renew = () =>
    utimes(join(folder, own), new Date(), new Date(), (error) => error && debugFailure("renewing a lock")(error));
  const renewal = setInterval(renew, RENEW_MS).unref();
  try {
    return await work();
  } finally {
    clearInterval(renewal);
    drop(own);
  }
}
