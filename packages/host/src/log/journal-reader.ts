import { basename, dirname } from "node:path";
import { journalFolder } from "../journal/layout.ts";
import { describeSession } from "./listing.ts";
import { findTranscript, noSessions, sessionsIn } from "./sessions.ts";
import { exportCast, type ShowFlags, show, type TextOutput } from "./show.ts";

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
    const file = findTranscript(this.#folder, session);
    const found = sessionsIn(dirname(file)).find((other) => other.file === file);
    return describeSession(found ?? { session: basename(file), file, bytes: 0, modifiedMs: 0 }, this.#notice);
  }

  show(session: string | undefined, flags: ShowFlags, output: TextOutput): Promise<void> {
    return show(findTranscript(this.#folder, session), flags, output, this.#notice);
  }

  exportCast(session: string | undefined, n: number, output: TextOutput): Promise<void> {
    return exportCast(findTranscript(this.#folder, session), n, output);
  }
}
