import { readdirSync } from "node:fs";
import { join } from "node:path";
import { tolerate } from "@postern/protocol";

export const journalFolder = (state: string): string => join(state, "journal");

export const TRANSCRIPT = ".jsonl";
export const transcriptFile = (folder: string, session: string): string => join(folder, session + TRANSCRIPT);

/** Touched by the watcher that serves the session, so that other watchers' retention leaves it alone. */
export const liveFile = (folder: string, session: string): string => join(folder, `${session}.live`);

export const recordingFolder = (folder: string, session: string): string => join(folder, session);
export const recordingFile = (folder: string, session: string, n: number): string =>
  join(recordingFolder(folder, session), `${n}.cast`);

/** The session that a name in the journal's folder belongs to; undefined for what no watcher put there. */
export const sessionOf = (name: string): string | undefined =>
  /^(\d{8}T\d{6}Z-[\da-f]{8})(?:\.jsonl|\.live)?$/.exec(name)?.[1];

/** Where other records of a session go, to be kept as long as its recordings are. */
export const sessionFolder = (state: string, session: string): string => recordingFolder(journalFolder(state), session);

/** An earlier stretch of a long transcript, set aside so that retention can remove it while the session goes on. */
export interface Part {
  path: string;
  /** When it was set aside, in milliseconds. Unlike a count, it still rises after retention has taken every part. */
  stamp: number;
}

const folderOf = (transcript: string): string => transcript.slice(0, -TRANSCRIPT.length);

/** Undefined for a name that is no part's. */
export function stampOf(name: string): number | undefined {
  const digits = /^part-(\d{1,15})\.jsonl$/.exec(name)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** Oldest first. The transcript itself goes on from the last. */
export function partsOf(transcript: string): Part[] {
  if (!transcript.endsWith(TRANSCRIPT)) return [];
  const folder = folderOf(transcript);
  try {
    const parts = readdirSync(folder).flatMap((name) => {
      const stamp = stampOf(name);
      return stamp === undefined ? [] : { path: join(folder, name), stamp };
    });
    return parts.sort((one, other) => one.stamp - other.stamp);
  } catch (error) {
    return tolerate("ENOENT", "ENOTDIR")(error) ?? [];
  }
}

export function nextPartFile(transcript: string): string {
  const stamp = Math.max(Date.now(), (partsOf(transcript).at(-1)?.stamp ?? 0) + 1);
  return join(folderOf(transcript), `part-${stamp}${TRANSCRIPT}`);
}
