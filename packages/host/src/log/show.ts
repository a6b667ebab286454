import { basename, dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { PosternError, plainText, quote } from "@postern/protocol";
import { Wording } from "../console/wording.ts";
import { type Entry, hasFailed, isRun, jsonLine } from "../journal/entry.ts";
import { recordingFile, TRANSCRIPT } from "../journal/layout.ts";
import { ArrivalOrder } from "./arrival-order.ts";
import { LineReader } from "./line-reader.ts";
import { parseEntry, parseJson, TranscriptReader } from "./transcript-reader.ts";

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

/** The texts of the wanted entries that the reader has not yet given out. */
function* newTexts(
  reader: TranscriptReader,
  flags: ShowFlags,
  order: ArrivalOrder,
  wording: Wording,
  onDamage: () => void,
) {
  for (const line of reader.lines(!flags.follow)) {
    const entry = parseEntry(line);
    if (!entry && line.length > 0) onDamage();
    if (!entry || (flags.failed && !hasFailed(entry)) || (flags.who && !flags.who.includes(entry.whoami))) continue;
    if (flags.json) yield jsonLine(entry);
    else yield* order.add(entry, render(entry, wording));
  }
  yield* order.rest();
}

/** Prints a transcript's entries. */
export async function show(
  file: string,
  flags: ShowFlags,
  printer: TextOutput,
  notice: (message: string) => void,
): Promise<void> {
  const reader = new TranscriptReader(file);
  const wording = new Wording(printer.colours);
  const order = new ArrivalOrder();

  async function printNew(): Promise<void> {
    let damaged = 0;
    for (const text of newTexts(reader, flags, order, wording, () => damaged++)) {
      printer.add(text);
      if (printer.full) await printer.flush();
      if (printer.gone) return;
    }
    await printer.flush();
    const lines = damaged === 1 ? "1 line that is" : `${damaged} lines that are`;
    if (damaged > 0) notice(`left out ${lines} torn or no entry, in ${quote(file)}`);
  }

  try {
    await printNew();
    while (flags.follow && !printer.gone) await sleep(FOLLOW_EVERY_MS).then(printNew);
  } finally {
    reader.close();
  }
}

/** Prints a run's recording, without any line that a crash tore. One that is still running gives what there is. */
export async function exportCast(transcript: string, n: number, printer: TextOutput): Promise<void> {
  const session = basename(transcript, TRANSCRIPT);
  const file = recordingFile(dirname(transcript), session, n);
  const reader = LineReader.open(file);
  if (!reader) {
    const why = "only interactive runs that showed something have one, until retention removes it";
    throw new PosternError("not_found", `request ${n} of session ${quote(session)} has no recording: ${why}`);
  }
  try {
    for (const line of reader.lines(false)) {
      const event = parseJson(line);
      if (event) printer.add(jsonLine(event));
      if (printer.full) await printer.flush();
      if (printer.gone) return;
    }
  } finally {
    reader.close();
  }
}
