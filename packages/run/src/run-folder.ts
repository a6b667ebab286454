export { type RunFolder, runsFolder } from "./runs/run-folder.ts";
