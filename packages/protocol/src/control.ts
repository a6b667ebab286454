import * as z from "zod";
import { PosternError } from "./errors.ts";
import { terminalSide } from "./fields.ts";
import { SIGNALS } from "./names.ts";
import { validate } from "./validate.ts";

export const controlSchema = z.discriminatedUnion(
  "action",
  [
    z.strictObject({ action: z.literal("eof"), bytes: z.int().min(0).describe("The final length of req-N.in") }),
    z.strictObject({ action: z.literal("resize"), cols: terminalSide, rows: terminalSide }),
    z.strictObject({ action: z.literal("signal"), signal: z.enum(SIGNALS) }),
    z.strictObject({ action: z.literal("abort") }),
    z.strictObject({
      action: z.literal("close"),
      keepExit: z.boolean().optional().describe("Report death by the stop's own signal as such, and not as exit 0"),
    }),
    z.strictObject({ action: z.literal("renew") }),
    z.strictObject({ action: z.literal("suspend") }),
  ],
  "must be eof, resize, signal, abort, close, renew or suspend",
);

/** One line of `req-N.ctl`. */
export type Control = z.output<typeof controlSchema>;

const MAX_LINE_BYTES = 1024;

function parseLine(line: string): Control {
  let value: unknown;
  try {
    value = JSON.parse(line);
  } catch {
    throw new PosternError("invalid_request", "a line is not JSON: write one UTF-8 object a line");
  }
  return validate(controlSchema, value, "invalid_request");
}

/** Splits the bytes of a `.ctl` file into controls, wherever its chunks end. Throws `invalid_request` at a bad line. */
export class ControlParser {
  #rest = Buffer.alloc(0);

  *push(chunk: Uint8Array): Generator<Control> {
    let bytes = Buffer.concat([this.#rest, chunk]);
    for (;;) {
      const end = bytes.indexOf(0x0a);
      if ((end === -1 ? bytes.length : end) > MAX_LINE_BYTES) {
        throw new PosternError("invalid_request", `a line is longer than ${MAX_LINE_BYTES} bytes`);
      }
      if (end === -1) break;
      const line = bytes.toString("utf8", 0, end).trim();
      bytes = bytes.subarray(end + 1);
      if (line) yield parseLine(line);
    }
    this.#rest = Buffer.from(bytes);
  }
}
