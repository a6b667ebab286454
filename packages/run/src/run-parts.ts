import { planParts as planFor } from "./lifecycle/parts.ts";
import type { RunPlan } from "./runs/run-part.ts";

/** Superseded by `checkRun`. */
export const planParts = (old: Omit<RunPlan, "plan">) => planFor({ ...old, plan: old.settings });
