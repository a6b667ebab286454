export type { OwnTerminal } from "./console/own-terminal.ts";
export { SharedConsole } from "./console/shared-console.ts";
export { duration } from "./console/wording.ts";
export { JournalReader } from "./log/journal-reader.ts";
export type { SessionDescription } from "./log/listing.ts";
export type { ShowFlags } from "./log/show.ts";
