import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { jsonLine, PosternError, plainText, quote } from "@postern/protocol";
import { Wording } from "../console/wording.ts";
import { type Entry, hasFailed, isRun, parseEntry, parseJson } from "../journal/entry.ts";
import { recordingFile } from "../journal/layout.ts";
import { LineReader, TranscriptReader } from "../journal/readers.ts";
import { ArrivalOrder } from "./arrival-order.ts";
import type { Session } from "./sessions.ts";

const FOLLOW_EVERY_MS = 100;

/** Where `postern log` puts its text. It gathers what is added, until `flush`. */
export interface TextOutput {
  readonly colours: boolean;
  /** It should be flushed before more is added. */
  readonly full: boolean;
  /** The reader has left. */
  readonly gone: boolean;
  add(text: string): void;
  flush(): Promise<void>;
}

export interface ShowFlags {
  follow?: boolean;
  who?: string[];
  failed?: boolean;
  json?: boolean;
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: a transcript from elsewhere may hold any of them
const CONTROL = /[\0-\x08\x0b-\x1f\x7f-\x9f]/;

function render(entry: Entry, wording: Wording): string {
  if (!isRun(entry)) return wording.operation(entry, entry);
  const output = CONTROL.test(entry.output) ? plainText(entry.output) : entry.output;
  const lineEnd = output === "" || output.endsWith("\n") ? "" : "\n";
  const recorded = entry.recorded ? wording.aside(entry, `ran on a terminal: --cast ${entry.n} exports it`) : "";
  return wording.banner(entry) + recorded + output + lineEnd + wording.ending(entry, entry);
}

/** Prints no faster than the reader takes it, and no longer than it stays. */
async function print(texts: Iterable<string>, printer: TextOutput): Promise<void> {
  for (const text of texts) {
    printer.add(text);
    if (printer.full) await printer.flush();
    if (printer.gone) return;
  }
  await printer.flush();
}

/** Prints a transcript's entries. */
export async function show(file: string, flags: ShowFlags, printer: TextOutput, notice: (message: string) => void) {
  using reader = new TranscriptReader(file);
  const wording = new Wording(printer.colours);

  function* newTexts(tally: { damaged: number }): Generator<string> {
    const order = new ArrivalOrder();
    for (const line of reader.lines(!flags.follow)) {
      const entry = parseEntry(line);
      if (!entry && line.length > 0) tally.damaged++;
      if (!entry || (flags.failed && !hasFailed(entry)) || (flags.who && !flags.who.includes(entry.whoami))) continue;
      if (flags.json) yield jsonLine(entry);
      else yield* order.add(entry, render(entry, wording));
    }
    yield* order.rest();
  }

  for (; ; await sleep(FOLLOW_EVERY_MS)) {
    const tally = { damaged: 0 };
    await print(newTexts(tally), printer);
    if (printer.gone) return;
    const lines = tally.damaged === 1 ? "1 line that is" : `${tally.damaged} lines that are`;
    if (tally.damaged > 0) notice(`left out ${lines} torn or no entry, in ${quote(file)}`);
    if (!flags.follow) return;
  }
}

function* eventsOf(recording: LineReader): Generator<string> {
  for (const line of recording.lines(false)) {
    const event = parseJson(line);
    if (event) yield jsonLine(event);
  }
}

/** Prints a run's recording, without any line that a crash tore. One that is still running gives what there is. */
export async function exportCast({ session, file }: Session, n: number, printer: TextOutput): Promise<void> {
  using recording = LineReader.open(recordingFile(dirname(file), session, n));
  if (!recording) {
    const why = "only interactive runs that showed something have one, until retention removes it";
    throw new PosternError("not_found", `request ${n} of session ${quote(session)} has no recording: ${why}`);
  }
  await print(eventsOf(recording), printer);
}
