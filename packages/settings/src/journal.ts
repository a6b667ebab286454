import * as z from "zod";
import { GiB, KiB, MiB, size } from "./size.ts";

/** The most that an entry can be set to keep of a run's output. */
export const MAX_OUTPUT_BYTES = 256 * KiB;

export const journalSettings = z.strictObject({
  keepDays: z.number().min(0).default(30).describe("Remove a session this long after its last entry; 0 for never"),
  keepBytes: size(0).default(GiB).describe("Remove what is oldest while the journal is larger; 0 for no limit"),
  outputBytes: size(0, MAX_OUTPUT_BYTES)
    .default(64 * KiB)
    .describe("How much of a run's output its entry keeps: half from the start, half from the end"),
  recordingBytes: size(0)
    .default(32 * MiB)
    .describe("The largest recording of an interactive run; 0 for no recordings"),
});

export type JournalSettings = z.output<typeof journalSettings>;
