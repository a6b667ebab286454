export type { Cover } from "./git/folders/covers.ts";
export { listPrivateFolders, removePrivateFolder, type StoredFolder } from "./git/folders/stored-folders.ts";
export { Git, type GitCall, type GitPlace, GitRefusal } from "./git/git.ts";
export { GitFiles as HostileFolder } from "./git/git-files.ts";
export { removeOldCommondirs } from "./git/repository/locate.ts";
export type { Side } from "./git/sync/baseline.ts";
export { type GitPlan, type GitVisit, WorkTreeGit } from "./git/work-tree-git.ts";
export * from "./history/index.ts";
