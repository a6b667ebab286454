export { type DiffLine, type DiffOptions, diffRun } from "./review/diff.ts";
export { changesOfSession, listRuns, type RunListing } from "./review/recorded-runs.ts";
export { type UndoOptions, undoRun } from "./review/undo.ts";
