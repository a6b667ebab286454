export { BUILT_IN_AGENTS, type OwnAgents } from "./agents.ts";
export { describePlan, type SettingInForce } from "./describe.ts";
export { hiddenPaths, hidePredicate, plainHidden } from "./hide.ts";
export { DEFAULT_LIMITS, type Limits, type SandboxLimits } from "./limits.ts";
export {
  checkApart,
  defaultPlaces,
  folderLabel,
  type Owner,
  overlap,
  ownerOf,
  type Places,
  preparePlaces,
  projectFolder,
  projectRoot,
  proxyIsInMailbox,
  shortHash,
  waypoints,
} from "./places.ts";
export { frozen, type Plan, planFromOptions, resolvePlan, sourceOf } from "./plan.ts";
export { checkNotHidden, DEFAULT_IMAGE, limitsOf, type Profile, pickProfile, resolveProfiles } from "./profiles.ts";
export { pathInTree, resolveWorkPath } from "./sandbox-paths.ts";
export { asArguments, layOver } from "./saved/choices.ts";
export { forgetSaved, notSaved, prepareSave, storable, unsetSaved } from "./saved/edit.ts";
export { readSaved, savedPlace, writeSaved } from "./saved/file.ts";
export type { ProxyPlan, Settings } from "./schema.ts";
export { type GivenService, healthCommand, type Service } from "./services.ts";
export type { CommandName, Setting } from "./table/setting.ts";
export { RUNNERS } from "./table/watcher.ts";
export { SECTIONS } from "./table.ts";
export { type JournalSettings, MAX_OUTPUT_BYTES, type Mount, type Placement } from "./types.ts";
