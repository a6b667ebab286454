import { clip, printable } from "@postern/protocol";
import {
  applyWaiting,
  type DiffLine,
  diffRun,
  heldBy,
  listRuns,
  type Report,
  type ReviewOptions,
  type RunListing,
  undoRun,
} from "@postern/work-tree";
import { answerTo, isYes } from "../questions.ts";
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

export async function diff(flags: ReviewOptions & { list?: boolean; stat?: boolean }): Promise<void> {
  if (flags.list) return print(listing(await listRuns(flags, say)));
  const { lines, notes } = await diffRun(flags, say);
  const printer = new Printer(process.stdout);
  for (const { kind, text } of lines) {
    printer.add(`${STYLES[kind] ? paint(process.stdout, STYLES[kind], text) : text}\n`);
    if (printer.full) await printer.flush();
    if (printer.gone) return;
  }
  await printer.flush();
  notes.forEach(say);
}

async function show({ lines, refusals }: Report): Promise<number> {
  if (lines.length > 0) await print(lines.join("\n"));
  refusals.forEach(say);
  return refusals.length > 0 ? EXIT_REFUSED : 0;
}

export const undo = async (flags: ReviewOptions & { redo?: boolean }): Promise<number> =>
  show(await undoRun(flags, say));

export const apply = async (flags: ReviewOptions & { drop?: boolean }): Promise<number> =>
  show(await applyWaiting(flags, say));

/** Asks at a run's end whether what it had held is to come home. Only a typed "y" says so. */
export async function offerToApply(workspace: string, run: string): Promise<void> {
  if (!heldBy(workspace, run)) return;
  for (;;) {
    const answer = await answerTo("postern: bring the held changes home? [y]es, [d]iff first, or [N]o ");
    if (isYes(answer)) await apply({ workspace, run });
    if (!/^d(iff)?$/i.test(answer ?? "")) return;
    await diff({ workspace, run });
  }
}
