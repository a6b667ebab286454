import { join } from "node:path";
import { formatCount, type NetReport, type Tally, type TrafficReport, totalOf } from "@postern/egress";
import { duration, sessionFolder } from "@postern/host";
import { codeOf, firstFew, messageOf, printable } from "@postern/protocol";
import { readStored, type StoredFormat, writeStored } from "@postern/system";
import * as z from "zod";

const MOST_NAMED = 8;

const count = z.number();
const tally = z.looseObject({
  destination: z.string(),
  allowed: count,
  refused: count,
  failed: count,
  state: z.enum(["allowed", "refused", "failed"]),
  last: z.string(),
});

const RECORD: StoredFormat<NetReport> = {
  what: "the record of a run's hosts and tokens",
  version: 1,
  schema: z.object({
    destinations: z.array(tally),
    unlisted: count,
    tokens: z.object({ input: count, output: count, cached: count, calls: count, estimated: z.boolean() }),
    allow: z.array(z.string()),
  }),
};

/** It lies among a session's recordings, so it goes when the journal's retention takes those. */
const recordOf = (state: string, session: string): string => join(sessionFolder(state, session), "network.json");

export function saveSpending(state: string, session: string, report: NetReport, notice: (message: string) => void) {
  try {
    writeStored(RECORD, recordOf(state, session), report, { fsync: false });
  } catch (error) {
    notice(`the run's hosts and tokens are not in the journal (${codeOf(error)})`);
  }
}

/** Undefined for a session that used no proxy of its own, or whose record cannot be read, which the user is told. */
export function loadSpending(state: string, session: string, notice: (message: string) => void): NetReport | undefined {
  try {
    return readStored(RECORD, recordOf(state, session));
  } catch (error) {
    notice(messageOf(error));
    return undefined;
  }
}

/** Such as "1,500 tokens in 2 calls (1,000 input, 300 output, 200 cached)". */
export function tokensLine({ tokens }: TrafficReport): string {
  const { calls, estimated } = tokens;
  const parts = (["input", "output", "cached"] as const).map((kind) => `${formatCount(tokens[kind])} ${kind}`);
  const total = `${estimated ? "about " : ""}${formatCount(totalOf(tokens))} tokens`;
  return `${total} in ${calls} call${calls === 1 ? "" : "s"} (${parts.join(", ")})`;
}

const shortHost = (destination: string): string => printable(destination).replace(/:(80|443)$/, "");

/** The hosts that were refused, and have been neither allowed nor reached since. */
export function stillRefused({ destinations, allow }: NetReport): string[] {
  const settled = ({ destination, last, allow: rule = "" }: Tally) =>
    allow.includes(rule) ||
    // A name is looked up with no port, and then reached on one.
    destinations.some(
      (other) => other.state !== "refused" && other.last > last && other.destination.startsWith(`${destination}:`),
    );
  const refused = destinations.filter((tally) => tally.state === "refused" && !tally.background && !settled(tally));
  return [...new Set(refused.map(({ destination }) => shortHost(destination)))];
}

/** The hosts of which at least one request was allowed, or refused. Empty if there were none. */
export function hostsLine({ destinations }: TrafficReport, outcome: "allowed" | "refused"): string {
  const chosen = destinations.filter((tally) => tally[outcome] > 0 && !tally.background);
  return firstFew([...new Set(chosen.map(({ destination }) => shortHost(destination)))], MOST_NAMED);
}

export function closingLines(report: TrafficReport, tookMs: number): string[] {
  const reached = hostsLine(report, "allowed");
  const spent = `the run took ${duration(tookMs)}${report.tokens.calls > 0 ? `, and ${tokensLine(report)}` : ""}`;
  return reached ? [spent, `it reached ${reached}`] : [spent];
}
