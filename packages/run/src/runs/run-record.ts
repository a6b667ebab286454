import { fateOf, type StoredFormat } from "@postern/system";
import * as z from "zod/mini";

export const DAY_MS = 24 * 60 * 60 * 1000;
/** A watcher beats every second. */
const SILENCE_MS = 60_000;

// Shared among the fields, since making each of its own would add to every command that looks for a run.
const text = z.optional(z.string());
const number = z.optional(z.number());
const whole = z.optional(z.int());
const flag = z.optional(z.boolean());

const schema = z.object({
  process: z.optional(z.object({ pid: z.int(), world: z.string(), started: z.string() })),
  /** Its watcher's state folder. */
  state: z.string(),
  /** What its containers carry. */
  label: z.string(),
  /** The engine's address. Absent for the local runner. */
  engine: text,
  name: text,
  branch: text,
  workspace: text,
  /** The record root, which holds its home. */
  root: text,
  argv: z.optional(z.array(z.string())),
  startedAt: number,
  /** The number of its command's request, once that is out. */
  request: whole,
  /** Its output is to stay when it is over. */
  lasting: flag,
  /** Its own process was killed, and `process` is cleaning up. */
  adopted: flag,
  /** What it had spent and changed by its end, and the session under which those changes are recorded. */
  totals: z.optional(
    z.object({
      tokens: number,
      changed: whole,
      held: whole,
      session: text,
    }),
  ),
  /** Set once nothing but that output is left. */
  exit: whole,
});

/** What other processes need to find a run, and to clean up after it. */
export type RunRecord = z.infer<typeof schema>;

/** Version 2 only added the fields of a named run. */
export const RUN_RECORD: StoredFormat<RunRecord> = {
  what: "the run's record",
  version: 2,
  schema,
  migrations: { 1: (record) => record },
};

/** `lost`: its process was killed, or the machine restarted, and nobody has begun to clean up (`ending`). */
export type RunState = "starting" | "running" | "ending" | "ended" | "lost";

/** A process of another boot or namespace cannot be asked, so there the time since its last beat decides. */
export function stateOf(record: RunRecord, silentMs: () => number): RunState {
  if (record.exit !== undefined) return "ended";
  const starting = record.request === undefined;
  const fate = fateOf(record.process);
  if (fate === "dead" || (fate === "unknown" && silentMs() > (starting ? DAY_MS : SILENCE_MS))) return "lost";
  if (record.adopted) return "ending";
  return starting ? "starting" : "running";
}
