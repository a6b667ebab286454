import { clip, messageOf } from "@postern/protocol";
import { hasFailed, isRun, parseEntry } from "../journal/entry.ts";
import { journalFolder } from "../journal/layout.ts";
import { TranscriptReader } from "../journal/readers.ts";
import { findSession, noSessions, type Session, sessionsIn } from "./sessions.ts";
import { exportCast, type ShowFlags, show, type TextOutput } from "./show.ts";

const MOST_NAMES = 8;

export type SessionDescription = ReturnType<typeof describeSession>;

function describeSession({ session, file, bytes, modifiedMs }: Session, notice: (message: string) => void) {
  using reader = new TranscriptReader(file);
  const who = new Set<string>();
  let [entries, failed, commands, failedCommands] = [0, 0, 0, 0];
  let first: { n?: number | undefined; time: string; exec: string[]; exit: number; error: string | null } | undefined;
  let [startMs, endMs] = [Infinity, -Infinity];
  try {
    for (const line of reader.lines(true)) {
      const entry = parseEntry(line);
      if (!entry) continue;
      entries++;
      if (hasFailed(entry)) failed++;
      if (entry.whoami && who.size < MOST_NAMES) who.add(clip(entry.whoami, 200));
      if (!isRun(entry)) continue;
      commands++;
      if (hasFailed(entry)) failedCommands++;
      // Entries are written as they end, so the first to arrive may be anywhere.
      const { n, time, exec, exit, error, durationMs } = entry;
      if (!first || (n ?? Infinity) < (first.n ?? 0)) first = { n, time, exec, exit, error };
      const at = Date.parse(time);
      if (at && durationMs !== undefined) [startMs, endMs] = [Math.min(startMs, at), Math.max(endMs, at + durationMs)];
    }
  } catch (error) {
    // One journal that is unreadable, or from a newer Postern, must not hide the others.
    notice(`${session}: ${messageOf(error)}`);
  }
  const updated = new Date(modifiedMs).toISOString();
  const durationMs = endMs >= startMs ? endMs - startMs : undefined;
  return { session, updated, entries, failed, bytes, who: [...who], file, commands, failedCommands, first, durationMs };
}

/** Reads the journal in a state folder. A session is given by its name or its start, as `last`, or by a path. */
export class JournalReader {
  readonly #folder: string;
  readonly #notice: (message: string) => void;

  constructor(state: string, notice: (message: string) => void) {
    this.#folder = journalFolder(state);
    this.#notice = notice;
  }

  /** The one that was written to last comes last. */
  sessions() {
    const sessions = sessionsIn(this.#folder).map((session) => describeSession(session, this.#notice));
    if (sessions.length === 0) this.#notice(noSessions(this.#folder));
    return sessions;
  }

  describe(session: string | undefined) {
    return describeSession(findSession(this.#folder, session), this.#notice);
  }

  show(session: string | undefined, flags: ShowFlags, output: TextOutput): Promise<void> {
    return show(findSession(this.#folder, session).file, flags, output, this.#notice);
  }

  exportCast(session: string | undefined, n: number, output: TextOutput): Promise<void> {
    return exportCast(findSession(this.#folder, session), n, output);
  }
}
