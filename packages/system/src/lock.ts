import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { debugFailure, tolerate } from "@postern/protocol";
import { uniqueTag } from "./folder-handle.ts";
import { makeOwnFolder, namesIn, shareOwner } from "./paths.ts";
import { fateOf, ownIdentity, type ProcessIdentity } from "./processes.ts";

// Each taker puts a claim in the lock's folder, and then looks for another's. So a killed holder is passed over at once,
// however long the work of a live one takes. A claim's name says whose it is. It holds its heir's text, and a line break
// once it has won.

const CONTESTED_TRIES = 50;
const RETRY_MS = 20;
const RENEW_MS = 2000;
const SILENCE_MS = 15_000;
const TELL_AFTER_MS = 2000;

interface Rules {
  /** For work that is safe even if two do it: a living holder that has gone silent, as after Ctrl-Z, is passed over. */
  lapses?: boolean | undefined;
  heir?: string | undefined;
}

interface LockOptions extends Pick<Rules, "lapses"> {
  /** Gets one line if the wait grows long. */
  notice?: ((message: string) => void) | undefined;
}

function holderOf(claim: string): ProcessIdentity | undefined {
  try {
    return JSON.parse(Buffer.from(claim.split(".")[1] ?? "", "base64url").toString()) ?? undefined;
  } catch (error) {
    return debugFailure("reading a lock's holder")(error);
  }
}

function textOf(path: string): string | undefined {
  try {
    return fs.readFileSync(path, "utf8");
  } catch (error) {
    return tolerate("ENOENT")(error);
  }
}

/** A holder in another container or boot cannot be asked, so it counts for as long as it renews its claim. */
function counts(folder: string, claim: string, { lapses, heir }: Rules): boolean {
  const fate = fateOf(holderOf(claim));
  if (fate === "dead") return false;
  if (fate === "alive" && !lapses) return true;
  if (fate === "unknown" && heir && textOf(join(folder, claim))?.trim() === JSON.stringify(heir)) return false;
  const renewed = fs.statSync(join(folder, claim), { throwIfNoEntry: false })?.mtimeMs;
  return renewed !== undefined && Math.abs(Date.now() - renewed) < SILENCE_MS;
}

/** The lock, or the claim that stands in the way. */
function attempt(folder: string, rules: Rules): Disposable | string {
  const own = `${uniqueTag()}.${Buffer.from(JSON.stringify(ownIdentity() ?? null)).toString("base64url")}`;
  const path = join(folder, own);
  const drop = (claim: string) => fs.rmSync(join(folder, claim), { force: true });
  makeOwnFolder(folder);
  let renewal: NodeJS.Timeout | undefined;
  try {
    fs.writeFileSync(path, rules.heir ? JSON.stringify(rules.heir) : "");
    shareOwner(path);
    const others = fs.readdirSync(folder).filter((claim) => claim !== own);
    const holder = others.find((claim) => counts(folder, claim, rules));
    if (holder) return holder;
    others.forEach(drop);
    markAsWon(path);
    const renew = () => fs.promises.utimes(path, new Date(), new Date()).catch(debugFailure("renewing a lock"));
    renewal = setInterval(renew, RENEW_MS).unref();
  } finally {
    if (!renewal) drop(own);
  }
  return {
    [Symbol.dispose]() {
      clearInterval(renewal);
      drop(own);
    },
  };
}

function markAsWon(claim: string): void {
  try {
    fs.appendFileSync(claim, "\n");
  } catch (error) {
    // The mark only spares others a short wait, and a full disk is cleared under a lock.
    tolerate("ENOSPC", "EDQUOT")(error);
  }
}

/** Does `work` while nobody else does any under the same `folder`, which holds only the lock. */
export async function withLock<T>(folder: string, work: () => T | Promise<T>, options: LockOptions = {}): Promise<T> {
  const { notice, lapses } = options;
  for (let tellAt = performance.now() + TELL_AFTER_MS; ; await sleep(RETRY_MS * (1 + Math.random()))) {
    const outcome = attempt(folder, { lapses });
    if (typeof outcome !== "string") {
      using _held = outcome;
      return await work();
    }
    if (performance.now() < tellAt) continue;
    notice?.(`waiting for process ${holderOf(outcome)?.pid ?? "unknown"}, which holds the lock ${folder}`);
    tellAt = Number.POSITIVE_INFINITY;
  }
}

/**
 * Takes the lock if it is free, until the result is disposed of. An earlier claim with the same `heir` counts as dead
 * unless its process is known to be alive: the caller knows that it has taken that one's place.
 */
export function tryLock(folder: string, { heir }: Pick<Rules, "heir"> = {}): Disposable | undefined {
  for (let tries = 0; tries < CONTESTED_TRIES; tries++) {
    const outcome = attempt(folder, { heir });
    if (typeof outcome !== "string") return outcome;
    if (textOf(join(folder, outcome))?.endsWith("\n")) break;
    // The other is only trying too, and may have given way as well.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Math.random() * RETRY_MS);
  }
  return undefined;
}

export const isLocked = (folder: string): boolean => namesIn(folder).some((claim) => counts(folder, claim, {}));
