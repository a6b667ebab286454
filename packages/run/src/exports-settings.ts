export { type StackOptions, writeStack } from "./compose/write-stack.ts";
export { forOneRun, planRun, type RunSettings } from "./run-settings.ts";
export { saveRules } from "./saved/rules.ts";
