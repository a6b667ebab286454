import { planFromOptions, resolvePlan } from "./plan.ts";
import type { Settings } from "./schema.ts";

export interface HostFlags {
  [setting: string]: unknown;
}

/** Superseded by `resolvePlan`. */
export const hostSettings = (flags: HostFlags): Settings => structuredClone(resolvePlan("log", flags));

/** Superseded by `planFromOptions`. */
export const loadSettings = (given: object, config?: string): Settings =>
  structuredClone(planFromOptions({ ...given, config }));
