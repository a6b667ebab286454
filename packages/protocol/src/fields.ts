import * as z from "zod";
import { HOME_PREFIX, MAX_NUMBER } from "./names.ts";
import { quote } from "./printable.ts";

/** The longest delay that a timer can hold, in milliseconds (24 days). */
export const MAX_DELAY_MS = 2 ** 31 - 1;

export const text = z.string().regex(/^[^\0]*$/, "must not contain a NUL byte");
export const requestNumber = z.int().min(0).max(MAX_NUMBER);
export const milliseconds = z.int().min(1).max(MAX_DELAY_MS);
export const terminalSide = z.int().min(1).max(10_000);

export const environment = z.record(
  z.string().regex(/^[^=\0]+$/, 'is not a variable name: it must not be empty or contain "=" or a NUL byte'),
  text,
);

export const home = z.string().regex(new RegExp(`^${HOME_PREFIX}[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$`), {
  error: (issue) =>
    `${quote(String(issue.input))} is not allowed: use ${HOME_PREFIX}NAME, with up to 64 letters, digits, "_", "." or "-"`,
});

/** What any request may carry. */
export const commonFields = {
  whoami: text.max(200).optional().describe("Who asks, for the console and the journal"),
  leaseMs: milliseconds.optional().describe("Cancel when no renew is seen for this long, counted from first sight"),
  last: z.boolean().default(false).describe("When this request has its .exit, write done with the same code"),
};
