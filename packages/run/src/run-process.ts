export { isSuspended } from "./runs/find-runs.ts";
