export { controlKey, SUSPENDED_MARK } from "./job-control.ts";
export { clip, printable, quote, shellLine } from "./printable.ts";
export { plainText, TextFilter } from "./text-filter.ts";
