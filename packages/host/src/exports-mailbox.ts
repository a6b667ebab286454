export { forgetMailbox, hasWatcher } from "./claims/claims-file.ts";
export { journalAbandoned } from "./session/recovery.ts";
export { type ServeOptions, serveMailbox } from "./session/serve-mailbox.ts";
