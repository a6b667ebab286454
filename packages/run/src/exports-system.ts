export {
  applyWaiting,
  type DiffLine,
  diffRun,
  heldBy,
  listRuns,
  type Report,
  type ReviewOptions,
  type RunListing,
  undoRun,
} from "@postern/work-tree";
