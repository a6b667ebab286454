export { withOwnWatcher } from "./lifecycle/own-watcher.ts";
