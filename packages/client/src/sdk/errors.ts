import { type ErrorCode, PosternError, type Result } from "@postern/protocol";
import * as classes from "./error-classes.ts";

/** An error of the class that goes with `code`. A newer watcher's code gets the root class. */
export function errorFor(code: ErrorCode, message: string, options?: ErrorOptions): PosternError {
  const found = Object.values(classes).find((one) => Object(one).codes.includes(code));
  return new (found ?? PosternError)(code, message, options);
}

/** Gives an error from the launcher its class, and throws it. */
export function rethrow(error: unknown): never {
  throw error instanceof PosternError && error.constructor === PosternError
    ? errorFor(error.code, error.message)
    : error;
}

/** Why a request failed, with all that the watcher had to say. */
export const failureOf = ({ error = "interrupted", message = error, notices = [] }: Result): Error =>
  errorFor(error, [message, ...notices].join("\n"));

export const abortedBy = (signal: AbortSignal): PosternError =>
  errorFor("aborted", "the signal was aborted", { cause: signal.reason });

export const outputLimit = (message: string, result: NonNullable<classes.OutputLimit["result"]>): PosternError =>
  Object.assign(errorFor("output_limit", message), { result });
