export type { RunPart, RunPlan } from "./runs/run-part.ts";
