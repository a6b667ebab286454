import { existsSync, renameSync } from "node:fs";
import { codeOf, messageOf, PosternError, quote } from "@postern/protocol";
import type { JournalSettings } from "@postern/settings";
import { type Entry, type EntryStart, endOfEntry, isRun, startOfEntry } from "./entry.ts";
import { Excerpt } from "./excerpt.ts";
import { JournalFile } from "./journal-file.ts";
import { journalFolder, recordingFile, transcriptFile } from "./layout.ts";
import type { Circumstances, Observation, Observer } from "./observer.ts";
import { Recording } from "./recording.ts";
import { Retention } from "./retention.ts";
import { type Summary, secretsOf } from "./summary.ts";

/** A transcript is one file until it takes this share of `keepBytes`. */
const PART_SHARE = 1 / 8;

const causeOf = (error: unknown): string => codeOf(error) ?? messageOf(error);

/** Gives every request one entry in its session's transcript, and records interactive runs. */
export class Journal implements Observer {
  readonly #folder: string;
  readonly #settings: JournalSettings;
  readonly #notice: (message: string) => void;
  readonly #files = new Map<string, JournalFile>();
  readonly #recordings = new Set<Recording>();
  #retention: Retention | undefined;

  constructor(state: string, settings: JournalSettings, notice: (message: string) => void) {
    this.#folder = journalFolder(state);
    this.#settings = settings;
    this.#notice = notice;
  }

  /** Opens the transcript of the session that is about to be served. A watcher that cannot keep one does not start. */
  serve(session: string): void {
    try {
      this.#file(session).open();
    } catch (error) {
      const fault = `the journal in ${quote(this.#folder)} cannot be written (${causeOf(error)})`;
      throw new PosternError("invalid_config", `${fault}: mend it, or choose another --state`);
    }
    const onError = (error: unknown) => this.#notice(`the journal's retention failed: ${messageOf(error)}`);
    this.#retention = new Retention(this.#folder, session, this.#settings, onError);
  }

  /** Starts to apply retention, without waiting for it. */
  applyRetention(onlyIfDue = false): void {
    if (onlyIfDue) this.#retention?.applyIfDue();
    else this.#retention?.apply();
  }

  begin(summary: Summary, { session, recovered }: Circumstances): Observation {
    const file = this.#file(session);
    if (recovered && file.had(summary.n, summary.time)) return { end() {} };
    const entry = startOfEntry(summary);
    const secrets = secretsOf(summary);
    const excerpt = isRun(entry) ? new Excerpt(this.#settings.outputBytes, secrets) : undefined;
    const cast = summary.terminal && recordingFile(this.#folder, session, summary.n);
    const recording = cast && !recovered ? this.#record(cast, entry, secrets) : undefined;
    let inBytes: number | undefined;
    return {
      output(chunk) {
        excerpt?.push(chunk);
        recording?.output(chunk);
      },
      skip: (bytes) => excerpt?.skip(bytes),
      fed(bytes) {
        inBytes = bytes;
      },
      resize: (size) => recording?.resize(size),
      end: (result) => {
        if (recording) this.#finish(recording);
        const marks = { recorded: (cast && existsSync(cast)) || undefined, recovered: recovered || undefined };
        const output = excerpt?.end() ?? { output: "" };
        this.#append(file, { ...entry, ...endOfEntry(summary, result), inBytes, ...marks, ...output });
      },
    };
  }

  sync(): void {
    for (const file of this.#files.values()) {
      try {
        file.sync();
      } catch (error) {
        this.#notice(`the journal may lack its last entry (${causeOf(error)}): check ${quote(file.path)}`);
      }
    }
  }

  async close(): Promise<void> {
    this.sync();
    for (const recording of this.#recordings) this.#finish(recording);
    for (const file of this.#files.values()) file.close();
    await this.#retention?.close();
  }

  #file(session: string): JournalFile {
    const file = this.#files.get(session) ?? new JournalFile(transcriptFile(this.#folder, session));
    this.#files.set(session, file);
    return file;
  }

  #record(file: string, entry: EntryStart, secrets: readonly string[]): Recording | undefined {
    const mostBytes = this.#settings.recordingBytes;
    if (mostBytes === 0 || !entry.terminal) return undefined;
    const onError = (error: unknown) =>
      this.#notice(`the recording of request ${entry.n} is cut short (${causeOf(error)}): check the state folder`);
    // An earlier request with this number keeps its recording.
    if (existsSync(file)) renameSync(file, file.replace(/cast$/, `${Date.now()}.cast`));
    const recording = new Recording({ file, entry, size: entry.terminal, mostBytes, secrets, onError });
    this.#recordings.add(recording);
    return recording;
  }

  #finish(recording: Recording): void {
    this.#recordings.delete(recording);
    recording.end();
    this.#retention?.grew(recording.bytes);
  }

  #append(file: JournalFile, entry: Entry): void {
    try {
      const bytes = file.append(entry);
      this.#split(file);
      this.#retention?.grew(bytes);
    } catch (error) {
      this.#notice(`request ${entry.n} is missing from the journal (${causeOf(error)}): check ${quote(file.path)}`);
    }
  }

  #split(file: JournalFile): void {
    const { keepBytes } = this.#settings;
    try {
      if (keepBytes > 0) file.splitAt(keepBytes * PART_SHARE);
    } catch (error) {
      this.#notice(`the journal may outgrow keepBytes (${causeOf(error)}): check the folder of ${quote(file.path)}`);
    }
  }
}
