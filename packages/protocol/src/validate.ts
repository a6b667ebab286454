import type * as z from "zod";
import { type ErrorCode, PosternError } from "./errors.ts";
import { clip, printable, quote } from "./printable.ts";

const fieldName = (path: readonly PropertyKey[]): string =>
  printable(
    path
      .map((step, index) => (typeof step === "number" ? `[${step}]` : `${index ? "." : ""}${clip(String(step), 60)}`))
      .join(""),
  );

function wording(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "invalid_type": {
      if (issue.input === undefined) return "is required";
      const expected = { int: "integer", record: "object", tuple: "array" }[issue.expected as string] ?? issue.expected;
      return `must be ${/^[aeiou]/.test(expected) ? "an" : "a"} ${expected}`;
    }
    case "invalid_value":
      return `must be ${issue.values.map((value) => JSON.stringify(value)).join(" or ")}`;
    case "too_small":
      if (issue.origin === "array" || issue.origin === "string") return "must not be empty";
      return `must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}`;
    case "too_big":
      return `must be at most ${issue.maximum}${issue.origin === "string" ? " characters" : ""}`;
    default:
      return undefined;
  }
}

function describe(issue: z.core.$ZodIssue, noun: string): string {
  if (issue.code === "unrecognized_keys") {
    const names = issue.keys.slice(0, 5).map((key) => quote(fieldName([...issue.path, key])));
    return `unknown ${noun} ${names.join(", ")}: remove it or check its spelling`;
  }
  const message = issue.code === "invalid_key" ? (issue.issues[0]?.message ?? issue.message) : issue.message;
  return `${fieldName(issue.path) || "the top level"} ${message}`;
}

/** Parses with a schema, or throws one line that names each faulty field. */
export function validate<T>(schema: z.ZodType<T>, value: unknown, code: ErrorCode, noun = "field"): T {
  const parsed = schema.safeParse(value, { jitless: true, error: wording });
  if (parsed.success) return parsed.data;
  const reasons = parsed.error.issues.slice(0, 3).map((issue) => describe(issue, noun));
  throw new PosternError(code, reasons.join("; "));
}
