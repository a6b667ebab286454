export { BUILT_IN_AGENTS, type OwnAgents } from "./agents.ts";
export { type HostFlags, hostSettings } from "./flags.ts";
export { formatVersion } from "./format-version.ts";
export { hiddenFromSubfolder, hiddenPaths } from "./hide-globs.ts";
export { type JournalSettings, MAX_OUTPUT_BYTES } from "./journal.ts";
export { loadSettings, settingLayers } from "./load.ts";
export { isGlob, isWithin, overlap, realPath, waypoints } from "./paths.ts";
export {
  checkApart,
  defaultPlaces,
  folderLabel,
  type Owner,
  ownerOf,
  type Places,
  preparePlaces,
  proxyIsInMailbox,
  shortHash,
} from "./places.ts";
export { limitsOf, type Profile, pickProfile, resolveProfiles } from "./profiles.ts";
export { projectFolder, projectRoot } from "./project.ts";
export { pathInTree, resolveWorkPath } from "./sandbox-paths.ts";
export {
  DEFAULT_IMAGE,
  DEFAULT_LIMITS,
  type Limits,
  type Mount,
  type Placement,
  type SandboxLimits,
  type Settings,
} from "./schema.ts";
export { userFolder } from "./user-folders.ts";
export { variableFor } from "./variables.ts";
