import * as z from "zod";
import { HOME_PREFIX, MAX_NUMBER } from "./names.ts";
import { quote } from "./printable.ts";
import { MAX_DELAY_MS } from "./timers.ts";

const NO_NUL = /^[^\0]*$/;
const HAS_NUL = "must not contain a NUL byte";

export const text = z.string().regex(NO_NUL, HAS_NUL);
export const requestNumber = z.int().min(0).max(MAX_NUMBER);
export const milliseconds = z.int().min(1).max(MAX_DELAY_MS);
export const terminalSide = z.int().min(1).max(10_000);

const VARIABLE_NAME = /^[^=\0]+$/;
const NOT_A_NAME = 'is not a variable name: it must not be empty or contain "=" or a NUL byte';

/** Not `z.record`, which drops a variable named `__proto__`. */
export const environment = z
  .unknown()
  .check(({ value, issues }) => {
    if (typeof value !== "object" || value === null || Symbol.iterator in value) {
      return void issues.push({ code: "invalid_type", expected: "record", input: value });
    }
    for (const [name, input] of Object.entries(value)) {
      const at = { path: [name], input };
      if (!VARIABLE_NAME.test(name)) issues.push({ ...at, code: "custom", message: NOT_A_NAME });
      else if (typeof input !== "string") issues.push({ ...at, code: "invalid_type", expected: "string" });
      else if (!NO_NUL.test(input)) issues.push({ ...at, code: "custom", message: HAS_NUL });
    }
  })
  .meta({
    type: "object",
    propertyNames: { type: "string", pattern: VARIABLE_NAME.source },
    additionalProperties: { type: "string", pattern: NO_NUL.source },
  }) as z.ZodType<Record<string, string>, Record<string, string>>;

export const home = z.string().regex(new RegExp(`^${HOME_PREFIX}[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$`), {
  error: (issue) =>
    `${quote(String(issue.input))} is not allowed: use ${HOME_PREFIX}NAME, with up to 64 letters, digits, "_", "." or "-"`,
});

export const fileRoots = z
  .array(text.regex(/^\//, "must be an absolute path").max(4096))
  .max(64)
  .describe("Folders that file operations may reach, beside the work tree, the home and the profile's mounts");

/** What any request may carry. */
export const commonFields = {
  whoami: text.max(200).optional().describe("Who asks, for the console and the journal"),
  leaseMs: milliseconds.optional().describe("Cancel when no renew is seen for this long, counted from first sight"),
  durable: z.boolean().optional().describe("Go on when the watcher is stopped or dies; the next one takes it over"),
  last: z.boolean().default(false).describe("When this request has its .exit, write done with the same code"),
};
