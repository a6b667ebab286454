import { randomUUID } from "node:crypto";
import { closeSync, existsSync, fdatasync, fdatasyncSync, openSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { debugFailure, opSchema, type Result, resultSchema, tolerate } from "@postern/protocol";
import { shortHash } from "@postern/settings";
import { fateOf, namesIn, ownIdentity, parseStored, type StoredFormat, writeAll, writeWhole } from "@postern/system";
import * as z from "zod";
import { NumberSet } from "../journal/number-set.ts";
import type { Summary } from "../journal/summary.ts";
import type { SandboxRecord } from "../sandboxes/sandbox.ts";

const VERSION = 1;
const GROWTH_BYTES = 64 * 1024;
const COMPACT_AFTER_BYTES = 4 * 1024 * 1024;

const count = z.int().min(0);

/** The first line of the file. */
const headerSchema = z.object({
  version: z.int(),
  label: z.string(),
  session: z.string().optional(),
  instance: z.string().optional(),
  process: z.object({ pid: z.int(), world: z.string(), started: z.string() }).optional(),
  used: z.array(z.tuple([count, count])),
  /** Numbers below this may have been used and freed again. */
  freedBelow: count.optional(),
  outputBytes: z.number(),
});
type Header = z.output<typeof headerSchema>;

/** Each later line. A request goes through them in this order, and only a durable one has `holds`. */
type Entry =
  | { claim: Summary }
  | { holds: number; record: SandboxRecord }
  | { answer: number; result: Result }
  | { closed: number };

/** The fields that are acted on. The others are only carried along. */
const entrySchema = z.union([
  z.object({
    claim: z.looseObject({ n: count, time: z.string(), op: opSchema.optional(), argv: z.array(z.string()) }),
  }),
  z.object({
    holds: count,
    record: z.looseObject({ version: z.int(), handle: z.string(), sandbox: z.looseObject({}) }),
  }),
  z.object({ answer: count, result: resultSchema }),
  z.object({ closed: count }),
]) as z.ZodType<unknown> as z.ZodType<Entry>;

const HEADER: StoredFormat<Header> = { what: "the claims file", version: VERSION, schema: headerSchema };
const ENTRY: StoredFormat<Entry> = { ...HEADER, schema: entrySchema };

export interface OpenClaim {
  summary: Summary;
  /** The durable sandbox that it has. Nothing runs there before this is on disk. */
  record?: SandboxRecord;
  /** There when the answer was decided, but may not have reached the mailbox. */
  result?: Result;
}

const pathOf = (state: string, mailbox: string): string => join(state, "claims", `${shortHash(mailbox)}.jsonl`);

/** For a mailbox that nobody will serve again. */
export const forgetMailbox = ({ state, mailbox }: { state: string; mailbox: string }): void =>
  rmSync(pathOf(state, mailbox), { force: true });

function parseLine<T>(format: StoredFormat<T>, line: string, file: string): T | undefined {
  try {
    return parseStored(format, line, file);
  } catch (error) {
    return tolerate("damaged_file")(error);
  }
}

/** What a watcher must know about a mailbox without trusting it: which numbers are used, and which are unanswered. */
export class ClaimsFile {
  readonly file: string;
  readonly open = new Map<number, OpenClaim>();
  used = new NumberSet();
  /** Of the session's closed requests. */
  outputBytes = 0;
  /** Some of the file was garbage, so requests may have run that it does not name. */
  readonly damaged: boolean = false;
  #header: Header = { version: VERSION, label: randomUUID(), used: [], outputBytes: 0 };
  #fd: number | undefined;
  #usedBytes = 0;
  #fileBytes = 0;
  #compactAt = 0;
  #compactions = 0;

  static of(state: string, mailbox: string): ClaimsFile {
    return new ClaimsFile(pathOf(state, mailbox));
  }

  /** Only reads. Nothing is written before `begin`. Throws `newer_format`. */
  constructor(file: string) {
    this.file = file;
    if (!existsSync(file)) return;
    const [first = "", ...lines] = readFileSync(file, "utf8").split("\n");
    const header = parseLine(HEADER, first, file);
    // A last line with no end was never acted on, since acting waits for the write.
    const entries = lines.slice(0, -1).map((line) => parseLine(ENTRY, line, file));
    this.damaged = !header || entries.includes(undefined);
    if (!header) return;
    this.#header = header;
    this.used = new NumberSet(header.used);
    this.outputBytes = header.outputBytes;
    for (const entry of entries) if (entry) this.#apply(entry);
  }

  /** The watcher that wrote this last, and its session. */
  get holder(): Readonly<Pick<Header, "label" | "session" | "instance" | "process">> {
    return this.#header;
  }

  /** A number that this session has never used, so that no launcher's old number comes to name another's request. */
  get next(): number {
    return Math.max(this.used.next, this.#header.freedBelow ?? 0);
  }

  wasUsed(n: number): boolean {
    return this.used.has(n) || n < (this.#header.freedBelow ?? 0);
  }

  /** Lets a new request have this number. */
  free(n: number): void {
    this.#header.freedBelow = this.next;
    this.used.delete(n);
  }

  /** Frees every other number, for later watchers too. */
  freeAllBut(numbers: number[]): void {
    const kept = new NumberSet();
    for (const n of numbers) if (this.used.has(n)) kept.add(n);
    this.#header.freedBelow = this.next;
    this.used = kept;
    this.#compact();
  }

  /** In place of what a damaged file has lost: the session that the mailbox names, and its next number. */
  assume(session: string, next: number): void {
    this.#header = { ...this.#header, session, freedBelow: Math.max(this.next, next) };
  }

  /** Takes the claims file over. Another session than the recorded one starts with no numbers used. */
  begin(session: string, instance: string): void {
    if (session !== this.#header.session) {
      this.used = new NumberSet();
      this.#header.freedBelow = 0;
      this.outputBytes = 0;
      this.open.clear();
    }
    this.#header = { ...this.#header, session, instance, process: ownIdentity() };
    this.#compact();
  }

  /** Throws when the claim cannot be recorded. */
  claim(summary: Summary): void {
    this.#append({ claim: summary });
  }

  /** Resolves once all that was recorded so far outlasts a power cut. */
  sync(): Promise<void> {
    const [fd, compactions] = [this.#fd, this.#compactions];
    if (fd === undefined) return Promise.resolve();
    return new Promise((resolve, reject) => {
      // A compaction closes the descriptor, once it has synced the same claims in a new file.
      fdatasync(fd, (error) => (error && compactions === this.#compactions ? reject(error) : resolve()));
    });
  }

  /** Throws when it cannot be recorded. */
  hold(n: number, record: SandboxRecord): void {
    this.#append({ holds: n, record });
    if (this.#fd !== undefined) fdatasyncSync(this.#fd);
  }

  answer(n: number, result: Result): void {
    this.#note({ answer: n, result });
  }

  closeClaim(n: number): void {
    this.#note({ closed: n });
  }

  /** Leaves the claims file to the next watcher. One that has taken over already is not disturbed. */
  release(evicted: boolean): void {
    this.#header = { ...this.#header, process: undefined };
    try {
      if (!evicted) this.#compact();
    } catch (error) {
      // The appended lines say the same.
      debugFailure("compacting the claims file")(error);
    }
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #apply(entry: Entry): void {
    if ("claim" in entry) {
      this.used.add(entry.claim.n);
      this.open.set(entry.claim.n, { summary: entry.claim });
    } else if ("holds" in entry) {
      const claim = this.open.get(entry.holds);
      if (claim) claim.record = entry.record;
    } else if ("answer" in entry) {
      const claim = this.open.get(entry.answer);
      if (claim) claim.result = entry.result;
    } else {
      const result = this.open.get(entry.closed)?.result;
      this.outputBytes += result ? result.outBytes + result.errBytes : 0;
      this.open.delete(entry.closed);
    }
  }

  #append(entry: Entry): void {
    this.#apply(entry);
    if (this.#fd === undefined) return;
    const line = Buffer.from(`${JSON.stringify(entry)}\n`);
    const end = this.#usedBytes + line.length;
    // Syncing a file that has not grown writes no metadata, so it grows in steps, filled with spaces.
    const bytes = end > this.#fileBytes ? Buffer.concat([line, Buffer.alloc(GROWTH_BYTES, " ")]) : line;
    writeAll(this.#fd, bytes, this.#usedBytes);
    this.#fileBytes = Math.max(this.#fileBytes, this.#usedBytes + bytes.length);
    this.#usedBytes = end;
  }

  // An answer must reach the launcher even when the state folder's disk is full.
  #note(entry: Entry): void {
    try {
      this.#append(entry);
      if (this.#usedBytes > this.#compactAt) this.#compact();
    } catch (error) {
      // The next claim fails for the same reason, and says so.
      debugFailure("recording an answer")(error);
    }
  }

  #compact(): void {
    const header: Header = { ...this.#header, used: this.used.ranges, outputBytes: this.outputBytes };
    const entries = [...this.open].flatMap(([n, { summary, record, result }]): Entry[] => [
      { claim: summary },
      ...(record ? [{ holds: n, record }] : []),
      ...(result ? [{ answer: n, result }] : []),
    ]);
    const text = [header, ...entries].map((line) => `${JSON.stringify(line)}\n`).join("");
    writeWhole(this.file, text);
    this.#compactions++;
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = openSync(this.file, "r+");
    this.#usedBytes = Buffer.byteLength(text);
    this.#fileBytes = this.#usedBytes;
    this.#compactAt = this.#usedBytes + COMPACT_AFTER_BYTES;
  }
}

/** Whether a watcher with this state folder may be alive, or has left work for the next one. In doubt, it has. */
export function hasWatcher(state: string): boolean {
  const folder = join(state, "claims");
  const names = namesIn(folder).filter((name) => name.endsWith(".jsonl"));
  return names.some((name) => {
    try {
      const { holder, open, damaged } = new ClaimsFile(join(folder, name));
      return damaged || open.size > 0 || fateOf(holder.process) === "alive";
    } catch (error) {
      debugFailure("reading a claims file")(error);
      return true;
    }
  });
}
