export type { RunContext, RunPart, RunPlan } from "./runs/run-part.ts";
