export { type CopyOptions, copy } from "./copy.ts";
export { checkRun } from "./lifecycle/parts.ts";
export { run } from "./lifecycle/run.ts";
export { Notices } from "./named/notices.ts";
export { currentPicture } from "./named/pictures.ts";
export { startNamed } from "./named/start.ts";
export { folderToStop, stopRun } from "./named/stop.ts";
export { supervise } from "./named/supervisor.ts";
export { changePorts } from "./ports/ports-part.ts";
export type { Leftover } from "./prune/leftover.ts";
export { findLeftovers, removeLeftovers } from "./prune/prune.ts";
export {
  allRuns,
  findRun,
  inSandboxOf,
  type RunInfo,
  requestOf,
  startedRun,
} from "./runs/find-runs.ts";
export { untilOver } from "./runs/waiting.ts";
