import { debugFailure, messageOf } from "@postern/protocol";
import type { History } from "../history/git-history.ts";
import { Recording, type RunFacts } from "../history/recording.ts";
import type { RecordedRun, Records } from "../history/records.ts";

/** Old records are deleted after this many new ones, and when the host closes. */
const EXPIRE_EVERY = 50;

/** What a record says about the run or request that it is of. */
export type Subject = Pick<RunFacts, "kind" | "command" | "name" | "session" | "unrecorded">;

const BACKGROUND: Subject = { kind: "request", command: "a background process" };

export interface RecorderParts {
  records: Records;
  place: Pick<RunFacts, "workspace" | "tree" | "copy" | "branch" | "checkout">;
  /** The folders that may still have what a run left. */
  trees: string[];
  /** Records begin before anything has changed, so one may end with nothing in it. */
  dropsEmpty?: boolean;
  /** A record has begun, or with no id has ended. */
  opened(id: string | undefined): void;
  ended(run: RecordedRun): void;
  notice(message: string): void;
}

/** Keeps one record for as long as requests overlap on a copy. It begins with the first change. */
export class Recorder {
  readonly #parts: RecorderParts;
  readonly #subjects = new Set<symbol>();
  #first: { subject: Subject; startedAt: number } | undefined;
  #recording: Recording | undefined;
  #killed = false;
  #ended = 0;

  constructor(parts: RecorderParts) {
    this.#parts = parts;
  }

  /** Undefined until something has changed. */
  get begun(): Recording | undefined {
    return this.#recording?.run.unrecorded ? undefined : this.#recording;
  }

  /** No request that it covers is still going. */
  get isIdle(): boolean {
    return this.#subjects.size === 0;
  }

  /** Goes on with a record that a killed process left open, or will begin one for the run that it was serving. */
  resume(id: string | undefined, subject?: Subject): void {
    const { records } = this.#parts;
    if (subject) [this.#first, this.#killed] = [{ subject, startedAt: Date.now() }, true];
    const run = id === undefined ? undefined : records.read(id);
    if (run && !run.endedAt) [this.#recording, this.#killed] = [new Recording(records, run), true];
  }

  /** Returns what to call when the request's changes are home. */
  cover(subject: Subject): () => void {
    const own = Symbol();
    this.#first ??= { subject, startedAt: Date.now() };
    this.#subjects.add(own);
    return () => void this.#subjects.delete(own);
  }

  /** Undefined when the run was asked to keep no record. */
  current(): Recording | undefined {
    const { records, place, opened } = this.#parts;
    if (!this.#recording) {
      const { subject = BACKGROUND, startedAt = Date.now() } = this.#first ?? {};
      this.#recording = Recording.begin(records, { ...subject, startedAt, ...place });
      opened(this.#recording.id);
    }
    return this.begun;
  }

  /** Git's work is about to come home. Returns what to call if it does not. */
  note(history: History): () => void {
    return this.current()?.note(history) ?? (() => {});
  }

  /** Ends the record, unless a request that it covers is still going. */
  async endIfIdle(): Promise<void> {
    if (!this.isIdle) return;
    const [{ records, trees, opened, ended, notice }, recording, killed] = [this.#parts, this.#recording, this.#killed];
    [this.#first, this.#recording, this.#killed] = [undefined, undefined, false];
    if (!recording) return;
    try {
      if (this.#parts.dropsEmpty && recording.isEmpty && !recording.run.unrecorded) records.forget([recording.run]);
      else ended(await recording.end(trees, killed));
      opened(undefined);
    } catch (error) {
      notice(
        `the end of run ${recording.id} was not recorded (${messageOf(error)}): mend that, and postern diff records it`,
      );
    }
    try {
      if (++this.#ended % EXPIRE_EVERY === 0) records.expire();
    } catch (error) {
      debugFailure("expiring records")(error);
    }
  }
}
