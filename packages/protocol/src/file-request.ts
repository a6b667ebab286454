import * as z from "zod";
import { commonFields, milliseconds, requestNumber, text } from "./fields.ts";

/** A file operation inside an open sandbox. The guest carries it out; the watcher only polices and records it. */
export const fileRequest = z.strictObject({
  op: z.literal("file"),
  sandbox: requestNumber,
  action: z.enum(["read", "write"]),
  path: text.min(1),
  stdin: z.boolean().default(false),
  progress: z.boolean().default(false),
  timeoutMs: milliseconds.optional(),
  ...commonFields,
});

export type FileRequest = z.output<typeof fileRequest>;
