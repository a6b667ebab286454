export { type StackOptions, writeStack } from "./compose/write-stack.ts";
export type { RunOptions } from "./run-options.ts";
export { asArguments } from "./saved/choices.ts";
export { checkOptions, forgetSaved, savedNames, saveRules, unsetSaved } from "./saved/edit.ts";
export { type SettingInForce, settingsInForce } from "./saved/in-force.ts";
export type { SavingFlags } from "./saved/saving-flags.ts";
export { withSaved } from "./saved/with-saved.ts";
