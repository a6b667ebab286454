import { MAX_DELAY_MS, quote } from "@postern/protocol";
import { errorFor } from "./errors.ts";
import type { Command } from "./types/commands.ts";

// Checked by hand, because zod would double the time that the SDK takes to load. The watcher checks again.

/** Throws `InvalidArgument`, naming the argument, unless the value will do. */
export type Check = (value: unknown, name: string) => void;

export const invalid = (name: string, fault: string): Error => errorFor("invalid_request", `${name} ${fault}`);

const must =
  (wanted: string, test: (value: unknown) => boolean): Check =>
  (value, name) => {
    if (!test(value)) throw invalid(name, `must be ${wanted}`);
  };

export const anyText = must("a string", (value) => typeof value === "string");
export const flag = must("true or false", (value) => typeof value === "boolean");
export const callback = must("a function", (value) => typeof value === "function");
export const abortSignal = must("an AbortSignal", (value) => typeof Object(value).addEventListener === "function");

const isData = (value: unknown) => typeof value === "string" || value instanceof Uint8Array;
export const data = must("a string or a Uint8Array", isData);
export const content = must(
  "a string, a Uint8Array or a stream of them",
  (value) => isData(value) || Symbol.asyncIterator in Object(value),
);

export const text: Check = (value, name) => {
  anyText(value, name);
  if ((value as string).includes("\0")) throw invalid(name, "must not contain a NUL byte");
};

export const filled: Check = (value, name) => {
  text(value, name);
  if (value === "") throw invalid(name, "must not be empty");
};

export const integer = (least: number, most = Number.MAX_SAFE_INTEGER): Check =>
  must(
    `a whole number from ${least}${most < Number.MAX_SAFE_INTEGER ? ` to ${most}` : " up"}`,
    (value) => Number.isInteger(value) && (value as number) >= least && (value as number) <= most,
  );

export const oneOf = (...values: string[]): Check =>
  must(values.map((value) => `"${value}"`).join(" or "), (value) => values.includes(value as string));

export const plainName = must(
  'a name of up to 64 letters, digits, "_", "." or "-"',
  (value) => typeof value === "string" && /^\w[\w.-]{0,63}$/.test(value),
);

export const absolutePaths = must(
  'an array of up to 64 absolute paths, such as ["/tmp"]',
  (value) => Array.isArray(value) && value.length <= 64 && value.every((path) => /^\/[^\0]*$/.test(path)),
);

export const duration = integer(1, MAX_DELAY_MS);
export const wait = integer(0, MAX_DELAY_MS);
/** Node's longest string is just under 512 MiB. */
export const memorySize = integer(0, 500 * 1024 * 1024);
export const encoding = oneOf("utf8", "bytes");

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !(Symbol.iterator in value);

const environment: Check = (value, name) => {
  if (!isRecord(value)) throw invalid(name, "must be an object of strings");
  for (const [variable, setting] of Object.entries(value)) {
    if (!/^[^=\0]+$/.test(variable)) throw invalid(name, `has ${quote(variable)}, which is not a variable name`);
    if (setting !== undefined) text(setting, `${name}.${variable}`);
  }
};

export const processChecks = { cwd: filled, env: environment };

export function words(value: unknown, name: string): void {
  if (!Array.isArray(value)) throw invalid(name, "must be an array of strings");
  for (const [index, word] of value.entries()) text(word, `${name}[${index}]`);
}

/** An unknown option is refused, so that a misspelt limit does not appear to hold. */
export function checkOptions(options: unknown, checks: Record<string, Check>): void {
  if (!isRecord(options)) throw invalid("options", "must be an object");
  for (const [name, value] of Object.entries(options)) {
    const check = Object.hasOwn(checks, name) ? checks[name] : undefined;
    if (!check) throw invalid(`option ${quote(name)}`, `is unknown: use ${Object.keys(checks).join(", ")}`);
    if (value !== undefined) check(value, name);
  }
}

export function argvOf(command: Command): string[] {
  if (typeof command === "string") {
    filled(command, "command");
    return ["sh", "-c", command];
  }
  if (!Array.isArray(command) || command.length === 0) {
    throw invalid("command", "must be a string, or an array that starts with a program");
  }
  words(command, "command");
  filled(command[0], "command[0]");
  return [...command];
}
