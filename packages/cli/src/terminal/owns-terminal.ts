export { ownsTerminal, wantsTerminal } from "./job-control.ts";
