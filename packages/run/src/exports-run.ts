export { type CopyOptions, copy } from "./copy.ts";
export { besideCommand } from "./named/beside.ts";
export { Notices } from "./named/notices.ts";
export { currentPicture } from "./named/pictures.ts";
export { type Started, startNamed } from "./named/start.ts";
export { stopRun } from "./named/stop.ts";
export { keep } from "./named/supervisor.ts";
export type { Commission } from "./named/supervisor-messages.ts";
export { changePorts } from "./ports/change-ports.ts";
export type { Leftover } from "./prune/leftover.ts";
export { findLeftovers, removeLeftovers } from "./prune/prune.ts";
export { run } from "./run.ts";
export {
  allRuns,
  findRun,
  type LiveRun,
  liveRuns,
  type RunInfo,
  requestOf,
  runNamed,
  startedRun,
  untilOver,
} from "./runs.ts";
