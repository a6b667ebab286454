export {
  type Checkout,
  checkoutsNamed,
  conversationFolders,
  conversationsIn,
  isAbandoned,
} from "./branches/checkouts.ts";
export type { Source } from "./branches/fork.ts";
export { BranchWork } from "./branches/work.ts";
export type { CopyPolicy } from "./copies/about.ts";
export { listCopies, removeCopy } from "./copies/copies.ts";
export type { Notice } from "./copies/messages.ts";
export type { Subject } from "./copies/recorder.ts";
export { isInDependencies } from "./files/names.ts";
export { type Cover, gitVariables } from "./git/folders/layout.ts";
export { listPrivateFolders, removePrivateFolder, type StoredFolder } from "./git/folders/stored-folders.ts";
export { Git } from "./git/git.ts";
export { GitFiles } from "./git/git-files.ts";
export type { DiffLine } from "./history/diff.ts";
export {
  expireRecords,
  listRecords,
  type RecordedRun,
  Records,
  removeRecords,
} from "./history/records.ts";
export type { Report } from "./history/wording.ts";
export { finishKilledRuns } from "./killed-runs.ts";
export {
  applyWaiting,
  diffRun,
  listRuns,
  type ReviewOptions,
  type RunListing,
  undoRun,
} from "./review.ts";
export { changesOfSession, changesSoFar, heldBy, workOnBranch } from "./tallies.ts";
export { type Need, type WorkSession, WorkTree, type WorkTreeContext, type WorkTreeView } from "./work-tree.ts";
