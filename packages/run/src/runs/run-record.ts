import { fateOf, type StoredFormat } from "@postern/system";
import * as z from "zod/mini";

export const DAY_MS = 24 * 60 * 60 * 1000;
/** A watcher beats every second. */
const SILENCE_MS = 60_000;

const schema = z.object({
  process: z.optional(z.object({ pid: z.int(), world: z.string(), started: z.string() })),
  /** Its watcher's state folder. */
  state: z.string(),
  /** What its containers carry. */
  label: z.string(),
  /** The engine's address. Absent for the local runner. */
  engine: z.optional(z.string()),
  name: z.optional(z.string()),
  branch: z.optional(z.string()),
  workspace: z.optional(z.string()),
  /** The record root, which holds its home. */
  root: z.optional(z.string()),
  argv: z.optional(z.array(z.string())),
  startedAt: z.optional(z.number()),
  /** The number of its command's request, once that is out. */
  request: z.optional(z.int()),
  /** Its output is to stay when it is over. */
  lasting: z.optional(z.boolean()),
  /** Its own process was killed, and `process` is cleaning up. */
  adopted: z.optional(z.boolean()),
  /** What it had spent and changed by its end, and the session under which those changes are recorded. */
  totals: z.optional(
    z.object({
      tokens: z.optional(z.number()),
      changed: z.optional(z.int()),
      held: z.optional(z.int()),
      session: z.optional(z.string()),
    }),
  ),
  /** Set once nothing but that output is left. */
  exit: z.optional(z.int()),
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
