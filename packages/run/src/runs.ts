export { findRun, liveRuns } from "./runs/find-runs.ts";
