import type { NetReport } from "@postern/egress";
import { duration, type SessionDescription } from "@postern/host";
import { clip, printable, shellLine } from "@postern/protocol";
import { hostsLine, shownCommand, tokensLine } from "@postern/run";
import { shortSize, table } from "./table.ts";

function localTime(time: string): string {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return "-";
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ");
}

function commandOf({ first, commands }: SessionDescription, most: number): string {
  if (!first) return "-";
  return clip(shellLine(shownCommand(first.exec)), most) + (commands > 1 ? ` (+${commands - 1})` : "");
}

/** The first command's, since that is a run's own. */
function resultOf({ first, failedCommands }: SessionDescription): string {
  if (!first) return "-";
  const others = failedCommands - Number(first.exit !== 0 || first.error !== null);
  return `${first.error ? printable(clip(first.error, 30)) : `exit ${first.exit}`}${others > 0 ? ` (+${others} failed)` : ""}`;
}

const tookOf = ({ durationMs }: SessionDescription): string => (durationMs === undefined ? "-" : duration(durationMs));

export function sessionTable(sessions: SessionDescription[]): string {
  const rows = sessions.map((described) => [
    localTime(described.first?.time ?? described.updated),
    commandOf(described, 44),
    resultOf(described),
    tookOf(described),
    described.session,
    shortSize(described.bytes),
    clip(described.who.join(", "), 60) || "-",
  ]);
  const heading = ["STARTED", "COMMAND", "RESULT", "TOOK", "SESSION", "SIZE", "WHO"];
  return table([heading, ...rows.map((row) => row.map(printable))]);
}

/** A session, with its tokens, hosts and changes where it has them. */
type Summary = SessionDescription & { network: NetReport | undefined; changes: string[] | undefined };

export function summaryText(summary: Summary): string {
  const { network, changes, first, updated } = summary;
  const rows: [string, string | undefined | false][] = [
    ["command", commandOf(summary, 400)],
    ["started", localTime(first?.time ?? updated)],
    ["took", tookOf(summary)],
    ["result", resultOf(summary)],
    ["tokens", network && network.tokens.calls > 0 && tokensLine(network)],
    ["reached", network && hostsLine(network, "allowed")],
    ["refused", network && hostsLine(network, "refused")],
    ...(changes?.length === 0 ? ["none"] : (changes ?? [])).map((line, at): [string, string] => [
      at ? "" : "changes",
      line,
    ]),
    ["session", summary.session],
  ];
  return rows.flatMap(([name, text]) => (text ? `${name.padEnd(9)}${printable(text)}` : [])).join("\n");
}
