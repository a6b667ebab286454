import { addHostAdvice, formatCount, isDecision, type NetReport, type Tally, totalOf } from "@postern/egress";
import { printable, shellLine } from "@postern/protocol";
import { type NetEvent, tokensLine } from "@postern/run";
import { table } from "./table.ts";

const clock = (time: string): string => new Date(time).toTimeString().slice(0, 8);

type Remarked = Pick<Tally, "message" | "allow" | "addHost" | "background" | "route">;

function remark({ message, allow, addHost, background, route }: Remarked): string {
  if (background) return "the agent's own updates or telemetry";
  const advice = allow && shellLine(["postern", "allow", allow]);
  const cause = advice && message?.endsWith("is not on the allowlist") ? undefined : message;
  const orInside = addHost ? `; ${addHostAdvice(addHost)}` : "";
  return printable(([cause, advice].filter(Boolean).join(": ") || (route ? `route ${route}` : "")) + orInside);
}

function reportText(report: NetReport, name: string): string {
  const rows = report.destinations.map((tally) => [
    printable(tally.destination),
    ...[tally.allowed, tally.refused, tally.failed].map(String),
    clock(tally.last),
    remark(tally),
  ]);
  const heading = ["DESTINATION", "ALLOWED", "REFUSED", "FAILED", "LAST", "NOTE"];
  return [
    printable(`${name}: ${report.allow.length > 0 ? `allows ${report.allow.join(", ")}` : "has no rules"}`),
    rows.length > 0 ? table([heading, ...rows]) : "nothing has tried the network yet",
    ...(report.unlisted > 0 ? [`and ${report.unlisted} more requests to other hosts`] : []),
    ...(report.tokens.calls > 0 ? [tokensLine(report)] : []),
  ].join("\n");
}

function entryText(entry: Exclude<NetEvent, { event: "traffic" }>): string | undefined {
  if (isDecision(entry)) {
    const { host, port, method, path } = entry;
    const where = host && port ? `${host.includes(":") ? `[${host}]` : host}:${port}` : host;
    return [entry.event, where, method && `${method} ${path ?? ""}`, remark(entry)].filter(Boolean).join("  ");
  }
  if (entry.event === "usage") return `spent    ${formatCount(totalOf(entry))} tokens on the route ${entry.route}`;
  if (entry.event !== "rules") return undefined;
  if (entry.removed.length > 0) return `removed  ${entry.removed.join(", ")}`;
  return entry.added.length > 0 ? `added    ${entry.added.join(", ")}` : undefined;
}

/** What `postern net` prints of an event, if anything. */
export function eventText(event: NetEvent, name: string, several: boolean): string | undefined {
  if (event.event === "traffic") return reportText(event, name);
  const text = entryText(event);
  return text && "time" in event ? printable(`${clock(event.time)}  ${several ? `${name}  ` : ""}${text}`) : undefined;
}
