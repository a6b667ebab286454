import { join } from "node:path";

const STALE_MS = 8000;
const WAIT = { retries: 6000, factor: 1.5, minTimeout: 10, maxTimeout: 100 };

/** Keeps other processes out of a private git folder's exchange. A killed holder's lock lapses. */
export async function withLock<T>(folder: string, work: () => Promise<T>): Promise<T> {
  const { lock } = (await import("proper-lockfile")).default;
  // A lock that lapsed under a stopped process costs no commit, since each ref changes only from the value read.
  const options = { lockfilePath: join(folder, "lock"), stale: STALE_MS, retries: WAIT, realpath: false };
  const release = await lock(folder, { ...options, onCompromised() {} });
  try {
    return await work();
  } finally {
    await release().catch(() => {});
  }
}
