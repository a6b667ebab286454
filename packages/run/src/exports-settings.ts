export { type StackOptions, writeStack } from "./compose/write-stack.ts";
export type { RunOptions } from "./run-options.ts";
export { forOneRun, planRun, type RunSettings } from "./run-settings.ts";
export { checkOptions, saveRules } from "./saved/edit.ts";
export { type SavingFlags, withSaved } from "./saved/with-saved.ts";
