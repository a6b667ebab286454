import { clip, printable } from "@postern/protocol";
import type { DiffLine, DiffOptions, RunListing, UndoOptions } from "@postern/run";
import { diffRun, listRuns, undoRun } from "@postern/run";
import { Printer, paint, print, say } from "../say.ts";
import { table } from "../table.ts";

const STYLES: Record<DiffLine["kind"], number> = { heading: 1, hunk: 36, added: 32, removed: 31, plain: 0 };
const EXIT_REFUSED = 1;

function listing(runs: RunListing[]): string {
  const rows = runs.map(({ id, name, branch, startedAt, state, command }) => [
    id,
    printable(name ?? "-"),
    printable(branch ?? "-"),
    new Date(startedAt).toISOString().replace(/\.\d+/, ""),
    state,
    printable(clip(command, 60)),
  ]);
  return table([["RUN", "NAME", "BRANCH", "STARTED", "STATE", "COMMAND"], ...rows]);
}

export async function diff(flags: DiffOptions & { list?: boolean }): Promise<number> {
  if (flags.list) return print(listing(await listRuns({ ...flags, notice: say }))).then(() => 0);
  const { lines, notes } = await diffRun({ ...flags, notice: say });
  const printer = new Printer(process.stdout);
  for (const { kind, text } of lines) {
    printer.add(`${STYLES[kind] ? paint(process.stdout, STYLES[kind], text) : text}\n`);
    if (printer.full) await printer.flush();
    if (printer.gone) return 0;
  }
  await printer.flush();
  notes.forEach(say);
  return 0;
}

export async function undo(flags: UndoOptions): Promise<number> {
  const { lines, refusals } = await undoRun({ ...flags, notice: say });
  if (lines.length > 0) await print(lines.join("\n"));
  refusals.forEach(say);
  return refusals.length > 0 ? EXIT_REFUSED : 0;
}
