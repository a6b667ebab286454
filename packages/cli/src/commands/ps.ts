import { listRequests } from "@postern/client/listing";
import { mailboxPath, openMailbox } from "@postern/client/liveness";
import { clip, printable, shellLine } from "@postern/protocol/printable";
import { paint, print } from "../say.ts";

const BOLD = 1;

export async function ps(flags: { mailbox?: string; all?: boolean; json?: boolean }): Promise<number> {
  const requests = listRequests(await openMailbox(mailboxPath(flags.mailbox)), flags.all === true);
  if (flags.json) {
    await print(JSON.stringify(requests));
    return 0;
  }
  const rows = [
    ["N", "STATE", "WHO", "COMMAND"],
    ...requests.map(({ n, state, exit, whoami, op, argv }) => [
      String(n),
      state === "ended" ? `exit ${exit ?? "?"}` : state,
      printable(clip(whoami ?? "-", 30)),
      clip(op === "run" ? shellLine(argv) : printable(`(${op})`), 200),
    ]),
  ];
  const widths = [0, 1, 2].map((column) => rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  const [heading = "", ...lines] = rows.map((row) =>
    row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  "),
  );
  await print([paint(process.stdout, BOLD, heading), ...lines].join("\n"));
  return 0;
}
