// A module of its own, so that only a command with --agent loads the presets.
export { agentHint, agentRequest, checkWatcher } from "@postern/run";
