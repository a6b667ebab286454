export { allRuns, builtInAgents } from "@postern/run";
export { readSaved, savedPlace } from "@postern/settings";
