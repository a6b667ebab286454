/** Superseded by `planFromOptions`. */
export { planFromOptions as loadSettings } from "./plan.ts";
