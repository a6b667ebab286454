import { hasFailed } from "@postern/host/journal/entry";
import { jsonLine } from "@postern/host/journal/json-line";
import { messageOf } from "@postern/protocol/errors";
import { clip, printable } from "@postern/protocol/printable";
import { paint, say } from "../say.ts";
import { parseEntry } from "./parse-entry.ts";
import type { Printer } from "./printer.ts";
import { noSessions, type Session, sessionsIn } from "./sessions.ts";
import { TranscriptReader } from "./transcript-reader.ts";

const BOLD = 1;
const MOST_NAMES = 8;

function describe({ session, file, bytes, modifiedMs }: Session) {
  const reader = new TranscriptReader(file);
  const who = new Set<string>();
  let [entries, failed] = [0, 0];
  try {
    for (const line of reader.lines(true)) {
      const entry = parseEntry(line);
      if (!entry) continue;
      entries++;
      if (hasFailed(entry)) failed++;
      if (entry.whoami && who.size < MOST_NAMES) who.add(clip(entry.whoami, 200));
    }
  } catch (error) {
    // One journal that is unreadable, or from a newer Postern, must not hide the others.
    say(`${session}: ${messageOf(error)}`);
  } finally {
    reader.close();
  }
  return { session, updated: new Date(modifiedMs).toISOString(), entries, failed, bytes, who: [...who], file };
}

function shortSize(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return power === 0 ? `${bytes} B` : `${(bytes / 1024 ** power).toFixed(1)} ${" KMG"[power]}iB`;
}

export function listSessions(folder: string, json: boolean, printer: Printer): void {
  const sessions = sessionsIn(folder).map(describe);
  if (sessions.length === 0) say(noSessions(folder));
  else printer.add(json ? sessions.map(jsonLine).join("") : table(sessions));
}

function table(sessions: ReturnType<typeof describe>[]): string {
  const rows = [
    ["SESSION", "UPDATED", "ENTRIES", "FAILED", "SIZE", "WHO"],
    ...sessions.map(({ session, updated, entries, failed, bytes, who }) => [
      printable(session),
      updated.replace(/\.\d+/, ""),
      String(entries),
      String(failed),
      shortSize(bytes),
      printable(clip(who.join(", "), 60)) || "-",
    ]),
  ];
  const widths = [0, 1, 2, 3, 4].map((column) =>
    rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
  );
  const [heading = "", ...lines] = rows.map((row) =>
    row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  "),
  );
  return `${[paint(process.stdout, BOLD, heading), ...lines].join("\n")}\n`;
}
