export { type StackOptions, writeStack } from "./compose/write-stack.ts";
export { forOneRun, planRun, type RunSettings } from "./runs/run-plan.ts";
export { saveRules } from "./saved/rules.ts";
