export type { Cover } from "./git/folders/covers.ts";
export { listPrivateFolders, removePrivateFolder, type StoredFolder } from "./git/folders/stored-folders.ts";
export { Git, type GitCall, type GitPlace, GitRefusal } from "./git/git.ts";
export type { Side } from "./git/sync/baseline.ts";
export { type GitPlan, type GitSession, WorkTreeGit } from "./git/work-tree-git.ts";
export { isLeftOutByRule } from "./history/bulk.ts";
export { type Change, compareSnapshots, isRecorded } from "./history/compare.ts";
export { GitPosition, History, historySince, readPosition } from "./history/history.ts";
export { isUnder, type TreePath, textOf, toTreePath } from "./history/names.ts";
export { Objects } from "./history/objects.ts";
export { patchOf } from "./history/patch.ts";
export { type Restored, restore } from "./history/restore.ts";
export { type RestoredHistory, restoreHistory } from "./history/restore-history.ts";
export { takeSnapshot } from "./history/scan.ts";
export { findSecrets } from "./history/secrets.ts";
export {
  type Entry,
  keepSnapshots,
  loadSnapshot,
  omissionsOf,
  type Snapshot,
  saveSnapshot,
} from "./history/snapshot.ts";
export { indexSnapshot } from "./history/stat-index.ts";
