import { MAX_DELAY_MS, milliseconds } from "@postern/protocol";
import * as z from "zod";

export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;
const UNITS: Record<string, number> = { "": 1, k: KiB, m: MiB, g: GiB, t: 1024 * GiB };

const SIZE = /^(\d+(?:\.\d+)?) ?([kmgtKMGT]?)(?:i?[bB])?$/;
const SIZE_HINT = 'must be a number of bytes, or a size such as "512MiB"';

function toBytes(size: number | string): number {
  if (typeof size === "number") return size;
  const [, amount, unit = ""] = SIZE.exec(size) ?? [];
  return Math.round(Number(amount) * (UNITS[unit.toLowerCase()] ?? 1));
}

/** A setting that is a number of bytes, with or without a unit. */
export const size = (least: number, most = Number.MAX_SAFE_INTEGER) =>
  z
    .union([z.number(), z.string().regex(SIZE, SIZE_HINT)], SIZE_HINT)
    .transform(toBytes)
    .pipe(z.int().min(least).max(most));

type Limit = readonly [type: () => z.ZodType, usual: number | undefined, help: string];

export const count = () => z.int().min(1);
const noneOr = (least: number, shown: string) =>
  [(value: number) => value === 0 || value >= least, `must be at least ${shown}, or 0 for none`] as const;

/** The limits of one sandbox, which a profile can set too. */
export const SANDBOX_LIMITS = {
  memoryBytes: [() => size(0).refine(...noneOr(64 * MiB, '"64MiB"')), 4 * GiB, "memory, with no swap; 0 for no limit"],
  cpus: [() => z.number().refine(...noneOr(0.01, "0.01")), 4, "processors; 0 for no limit"],
  processes: [() => z.int().refine(...noneOr(32, "32")), 1024, "processes and threads; 0 for no limit"],
  tmpBytes: [() => size(MiB), GiB, "each of /tmp, /var/tmp and /dev/shm"],
  diskBytes: [
    () => size(0).optional(),
    undefined,
    "added to the disk (default: what is free, less a reserve); 0 for no limit",
  ],
  runOutputBytes: [() => size(1), GiB, "a command's stdout and stderr"],
  maxTimeMs: [
    () => count().max(MAX_DELAY_MS),
    24 * 60 * 60 * 1000,
    "a run or an open sandbox; 24 days for a named run",
  ],
} as const satisfies Record<string, Limit>;

export const LIMITS = {
  ...SANDBOX_LIMITS,
  requestBytes: [() => size(KiB, 64 * MiB), 4 * MiB, "a request's file"],
  requestDepth: [() => z.int().min(2).max(1000), 16, "levels of JSON in a request"],
  waitingRequests: [() => z.int().min(0), 10_000, "requests in the queue"],
  activeRequests: [count, 256, "requests at work that hold no slot"],
  homes: [count, 256, "private homes"],
  terminals: [count, 8, "for one owner in the SDK"],
  jobs: [count, 8, "for one owner in the SDK"],
  sessionOutputBytes: [() => size(1), 64 * GiB, "a session's output; under --keep, what is not yet collected"],
  orphanMs: [() => milliseconds, 10 * 60 * 1000, "a durable sandbox's wait for the next watcher"],
} as const satisfies Record<string, Limit>;

function schemaOf<Rows extends Record<string, Limit>>(rows: Rows) {
  const fields = Object.entries(rows).map(([name, [type, , help]]) => [name, type().describe(help)]);
  return z.strictObject(Object.fromEntries(fields) as { -readonly [Name in keyof Rows]: ReturnType<Rows[Name][0]> });
}

export const limits = () => schemaOf(LIMITS).partial();
export const sandboxLimits = () => schemaOf(SANDBOX_LIMITS).partial();

export type Limits = z.output<ReturnType<typeof schemaOf<typeof LIMITS>>>;
export type SandboxLimits = z.output<ReturnType<typeof schemaOf<typeof SANDBOX_LIMITS>>>;

export const DEFAULT_LIMITS = Object.fromEntries(
  Object.entries(LIMITS).flatMap(([name, [, usual]]) => (usual === undefined ? [] : [[name, usual]])),
) as Limits;
